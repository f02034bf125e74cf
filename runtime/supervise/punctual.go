package supervise

import (
	"runtime"
	"time"

	"github.com/ebbctl/ebbctl/internal/clock"
	"github.com/ebbctl/ebbctl/internal/realtime"
)

// shareProcessors lets a thread that must be punctual find one of Go's processors free,
// whatever the process's other goroutines do.
func shareProcessors() { runtime.GOMAXPROCS(4) }

// claim asks for locked memory, and for the real-time priorities of the process and of
// the calling thread, unless the first is below 1. It returns what was refused.
func claim(process, thread int) (lacks []string, raised bool) {
	if err := realtime.LockMemory(); err != nil {
		lacks = append(lacks, err.Error())
	}
	if process < 1 {
		return lacks, false
	}
	err := realtime.RaiseProcess(process)
	if err == nil {
		err = realtime.RaiseThread(thread)
	}
	if err != nil {
		lacks = append(lacks, err.Error())
	}
	return lacks, err == nil
}

// Lacks returns what a loop of this user's would be refused, and how to allow it. It
// finds out by asking, so the calling process keeps what it is granted.
func Lacks() []string {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	lacks, _ := claim(DefaultPriority-1, DefaultPriority+1)
	return lacks
}

// breather is the system's clock, for a real-time thread. If the ticks leave no time to
// sleep, it makes some: the kernel would take the thread for stuck, and kill it.
type breather struct{ rested time.Duration }

func (b *breather) Now() time.Duration {
	const longestRun, breath = 50 * time.Millisecond, time.Millisecond
	if now := clock.Now(); now-b.rested < longestRun {
		return now
	}
	b.SleepUntil(clock.Now() + breath)
	return clock.Now()
}

func (b *breather) SleepUntil(deadline time.Duration) {
	const shortest = 5 * time.Microsecond // any less may pass before the thread sleeps
	sleeps := deadline-clock.Now() > shortest
	if clock.SleepUntil(deadline); sleeps {
		b.rested = clock.Now()
	}
}
