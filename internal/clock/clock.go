// Package clock reads a monotonic clock and sleeps until a deadline on it. On
// Linux all processes share the clock, and nothing here allocates.
package clock
