// Package trainer learns a feedback law for a problem, by flow matching.
//
// [Check] says what a problem is like and how it would be trained. [Train]
// learns the law, tests it in closed loop on fresh starts through the runtime's
// own tick, and returns a policy that holds the result. docs/training.md
// describes the methods.
package trainer
