// Package control turns a policy's law, which has no memory, into the controller
// that is deployed.
//
// A [Controller] owns the clock of a timed law, what happens after its horizon,
// slew limits, the prediction across the delay, the integrator and the goal. The
// real-time loop and the simulator both use it, and so can a loop of your own: call
// [Controller.Step] once a tick.
package control
