// Package endtoend has only tests: those of the manual, and one of the whole product.
//
// The manual's tests follow its links, hold its commands and flags against the programs'
// help, and run its shell blocks. docs/architecture.md says how to write those.
package endtoend
