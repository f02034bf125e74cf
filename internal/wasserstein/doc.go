// Package wasserstein compares clouds of points by optimal transport.
//
// [Solver] pairs two equally many things at the least total cost. [Ratio] uses
// it to judge a goal of samples.
package wasserstein
