// Package transport carries the distribution of the starts onto a goal of
// samples, by flow matching (Algorithm 1 of the paper).
//
// It pairs starts with targets, joins each pair by a path that the plant can
// follow, and regresses the input on time and state. The regressed law moves
// the same distribution as the paths do, though no run follows any one of them.
//
// The methods differ only in their paths: [MinEnergy], [Feedback] and [Sinusoid]
// have a formula for them, and [TrainOptimised] solves for each.
// docs/transport.md gives the equations.
package transport
