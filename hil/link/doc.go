// Package link joins a controller to a plant that runs somewhere else, over UDP or a
// serial port, in lockstep or free-running. docs/link.md specifies the records.
//
// [Dial] gives the controller's end, which is a [loop.World]. [Listen] gives the
// plant's end, which serves any world. [Pair] joins the two in one process on a
// virtual clock, and [Faults] makes any of them lose, delay and damage records.
package link
