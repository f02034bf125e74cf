// Package recorded learns a law from recorded runs, with no equations.
//
// The runs that reach the goal are the paths of flow matching as they stand. The
// mean of their inputs at a state carries their flow, whether or not it is also
// conditioned on the time to go. Runs that are held out of the fit decide which
// of the two to learn, and for how long to train.
package recorded
