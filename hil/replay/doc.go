// Package replay feeds a recorded log through the filter and a policy, and finds where
// the inputs differ from the recorded ones.
//
// The loop is open: the measurements are those of the recorded run, whatever the policy
// does, and the filter is told of the inputs that the plant really had.
package replay
