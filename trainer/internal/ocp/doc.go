// Package ocp finds extremals of an optimal control problem, 32 at a time.
//
// [Shoot] integrates Pontryagin's system backward from the goal, and lands
// wherever its costates lead. A [Solver] places an extremal at a chosen start:
// it is iterative LQR with input limits, which drags the start of a guess to
// the start that was asked for. Every step of both is an expression graph.
package ocp
