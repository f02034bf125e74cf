// Package loop runs a controller against a world.
//
// One [Tick] serves every [World], simulated or real: read, estimate, guard,
// control, write. [Run] repeats it at a fixed rate on absolute deadlines, and
// reports the timing that it really achieved. A simulation calls [Tick.Step]
// itself, so what was verified is what runs.
package loop
