// Package rig connects a plant to a robot's wiring.
//
// [Load] reads a rig file, which says what each sensor measures and what each
// actuator is commanded. [Rig.Open] starts the drivers on a board and gives the
// parts of a control loop. [Rig.Emulate] wires emulated chips to a simulated plant,
// so that the same drivers run at a desk, and [Rig.Rehearse] adds the loop.
package rig
