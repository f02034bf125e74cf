// Package sim runs policies against a simulated plant.
//
// [World] is that plant as the control loop sees it, in real time or not. [Trials]
// drives the same tick and controller on a virtual clock, on every core, and is the
// one place that decides whether a run succeeded.
package sim
