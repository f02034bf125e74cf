// Package pmp learns a law by flow matching on Pontryagin extremals
// (Algorithms 3 and 4 of the paper).
//
// Extremals shot backward from the goal crowd along the fast modes, and stop
// being optimal past the cut locus. So they serve as first guesses for
// extremals that are placed at the starts, and later rounds place more wherever
// the learned law still goes wrong.
//
// A goal that a linear law can hold gives a time-free law that blends into that
// law (steady.go). Any other goal gives a timed law (timed.go).
package pmp
