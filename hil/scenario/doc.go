// Package scenario runs hardware-in-the-loop tests. A scenario file names a policy and
// a world, says what happens when, and what must hold; docs/hil.md describes it.
//
// Every world but a real rig is driven by the real tick in this process. Worlds that
// lie wholly within it run on a virtual clock: on every core, as fast as the processor
// allows, and repeatably bit for bit. A real rig is driven by ebbrun, and judged by its log.
package scenario
