package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Go's monotonic time is CLOCK_MONOTONIC too, and costs no system call.
var origin, offset = calibrate()

// calibrate finds the kernel's time at a time of Go's, from the tightest of a few tries.
func calibrate() (origin time.Time, offset time.Duration) {
	best := time.Duration(1<<63 - 1)
	for range 8 {
		var ts unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // cannot fail
		if gap := time.Since(before); gap < best {
			// The offset errs high, by less than gap, so no sleep seems to end early.
			best, origin, offset = gap, before, time.Duration(ts.Nano())
		}
	}
	return origin, offset
}

// Now returns the time on CLOCK_MONOTONIC.
func Now() time.Duration { return offset + time.Since(origin) }

// SleepUntil blocks the calling thread until the deadline. Go's own timers round
// short waits up to a millisecond.
func SleepUntil(deadline time.Duration) {
	ts := unix.NsecToTimespec(int64(deadline))
	for unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &ts, nil) == unix.EINTR {
	}
}

// Sharpen asks the kernel not to delay the calling thread's wake-ups in order to
// batch them, which by default costs 50 µs, and returns a function that undoes
// this. The goroutine must be locked to its thread.
func Sharpen() (restore func()) {
	// A refusal costs only punctuality, which is measured. A slack of 0 is the thread's default.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	return func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }
}
