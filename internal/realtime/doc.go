// Package realtime asks Linux for what makes a thread punctual. Each request may be
// refused, and its error then says how to get the right.
package realtime
