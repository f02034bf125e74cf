// Package expr holds mathematics as graphs of expressions, differentiates
// them exactly, and compiles them for two machines: a [Scalar] for the control
// loop, and a [Batch] that runs [Lanes] problems at once for the trainer.
//
// A graph comes from [Parse], from the constructors, or from a stored
// [Listing]. Constructors fold constants and the identities of 0 and 1, so
// sparse matrices stay sparse. In particular 0·x is 0 whatever x is.
//
// Compilation lowers the graph, merges equal nodes (tape.go), fuses and orders
// them (schedule.go), and gives them slots (allocate.go). A Batch runs the
// resulting instructions in plain Go, or on AVX2 kernels that internal/gen/lanes
// generates. A Scalar runs them as sums of products (term.go).
//
// The machines agree with [Eval] to rounding, not bit for bit: they fuse
// multiply-adds and multiply by the reciprocal of a constant divisor.
package expr
