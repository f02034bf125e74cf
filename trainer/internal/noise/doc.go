// Package noise learns a timed law by undoing Brownian noise (Algorithm 2).
//
// Paths leave the goal backward in time, dx/ds = −f(x, U), under the input
// U = Π(rest + Ξ + σB): B is a Brownian motion, Ξ a random initial input, and Π
// the projection onto the limits. The mean of U, given x and the time to go s,
// steers the plant back. The paths need only a simulator of the reversed plant.
// Where there are equations, the law is then polished in closed loop.
package noise
