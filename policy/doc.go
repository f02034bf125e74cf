// Package policy holds a trained feedback law u(t, x): its file and its evaluator.
//
// A file holds everything needed to run the law and to test it again. [Load]
// checks it and replays the input-output pairs stored in it. An [Evaluator] is
// the bare law, which has no memory; a robot should use the controller in
// runtime/control, which adds the clock, slew limits and delay compensation.
//
// The file format is described in docs/policy.md.
package policy
