// Package learn is what the training methods have in common.
//
// A method is a source of paths. It describes its law as a [Form], hands its
// labelled states to a [Student] for regression, may refine the result through
// the closed [Loop], and returns a [Draft]. A [Session] carries the rest: the
// problem and its scales, the random numbers, and the reports to the user.
package learn
