//go:build !linux

package clock

import "time"

var origin = time.Now()

// Now returns the time since the program started.
func Now() time.Duration { return time.Since(origin) }

// SleepUntil blocks until the deadline.
func SleepUntil(deadline time.Duration) { time.Sleep(deadline - Now()) }

// Sharpen does nothing on this system.
func Sharpen() (restore func()) { return func() {} }
