// Package fit estimates a plant's parameters, and its delay, from logs.
//
// It cuts the logs into short segments, simulates each under the logged inputs, and
// minimises the difference from what was measured. Each segment's initial state is
// estimated too, so noise is never differentiated, states may be unmeasured, and an
// unstable plant has no time to run away.
//
// [LoadLog] reads a log, [Run] fits, and [Result.Rewrite] gives the new problem file.
package fit
