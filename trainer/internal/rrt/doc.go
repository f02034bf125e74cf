// Package rrt steers a fully actuated plant among obstacles (Algorithm 5).
//
// A goal-free RRT* tree grows from the goal. A network learns the direction of
// the shortest way down that tree, as a function of position alone. The law
// gives that direction a speed, projects it so that no boundary can be crossed,
// and solves the plant's equations for the input.
//
// Geometry is in the coordinates z: the states that obstacles bound, each over
// the plant's speed along it. A short path in z is a quick one.
package rrt
