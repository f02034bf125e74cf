// Package record gets a run's log out of the tick and onto disk.
//
// The tick pushes rows into a [Ring], which never blocks. Another goroutine, or
// another process, writes them out with [Drain]. A slow disk therefore costs rows,
// which are counted, and never a tick.
package record
