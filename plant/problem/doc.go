// Package problem reads a problem file: a plant, where its runs start, the
// goal, and what a good run is. docs/problem.md describes the format.
//
// A Problem that has loaded is sound. Any fault in the file gives one error
// that names the file, the line, the key and the cause.
//
// The methods that take expressions state the goal, the costs and the
// constraints once, for the trainer and for the judge of success alike.
package problem
