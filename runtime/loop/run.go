package loop

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/ebbctl/ebbctl/internal/clock"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// Clock is a source of monotonic time. Its methods must not allocate.
type Clock interface {
	Now() time.Duration
	SleepUntil(deadline time.Duration)
}

type systemClock struct{}

func (systemClock) Now() time.Duration                { return clock.Now() }
func (systemClock) SleepUntil(deadline time.Duration) { clock.SleepUntil(deadline) }

// Settings adjust [Run].
type Settings struct {
	Duration time.Duration // 0 runs until a fault or the end of the context
	Clock    Clock         // nil is the system's
}

// Stats is what a run achieved. It holds no pointers.
type Stats struct {
	Ticks   int64
	Missed  int64 // ticks skipped because their whole period had passed
	Elapsed time.Duration
	Allocs  uint64    // heap allocations by the whole process while ticking
	Late    Histogram // from each deadline to the wake-up
}

// Rate returns the ticks a second achieved.
func (s *Stats) Rate() float64 {
	if s.Ticks == 0 {
		return 0
	}
	return float64(s.Ticks) / s.Elapsed.Seconds()
}

// longestNap bounds the time for which a slow loop overlooks the end of its context.
const longestNap = 20 * time.Millisecond

// Run repeats the tick at its controller's rate, on the calling goroutine. A tick
// whose period has passed is skipped, never made up for. Run returns nil after the
// duration or at the end of ctx, and otherwise the fault. However it ends, it halts
// the world and gives the statistics.
func Run(ctx context.Context, tick *Tick, s Settings) (stats *Stats, err error) {
	if s.Clock == nil {
		s.Clock = systemClock{}
	}
	spareThreads()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer clock.Sharpen()()

	stats = new(Stats)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	before := memory.Mallocs
	defer func() {
		err = errors.Join(err, tick.Halt())
		runtime.ReadMemStats(&memory) // stops every thread, so only now
		stats.Allocs = memory.Mallocs - before
	}()
	defer catch(&err)
	return stats, repeat(ctx, tick, s, stats)
}

func repeat(ctx context.Context, tick *Tick, s Settings, stats *Stats) error {
	rate := tick.config.Controller.Rate()
	period, total := 1e9/rate, int64(math.MaxInt64)
	if s.Duration > 0 {
		total = control.Ticks(s.Duration.Seconds(), rate)
	}
	start := s.Clock.Now()
	for n := int64(0); ; n++ {
		// Computed afresh from the start, deadlines gather no drift.
		deadline := time.Duration(math.Round(float64(n) * period))
		if n >= total {
			deadline = s.Duration
		}
		now := s.Clock.Now() - start
		for ; now < deadline && ctx.Err() == nil; now = s.Clock.Now() - start {
			s.Clock.SleepUntil(start + min(deadline, now+longestNap))
		}
		stats.Elapsed = max(now, deadline)
		if ctx.Err() != nil || n >= total {
			return nil //nolint:nilerr // being asked to stop is no fault
		}
		stats.Late.Add(now - deadline)
		due := min(max(n, int64(float64(now)/period)), total)
		stats.Missed += due - n
		if n = due; n == total {
			return nil
		}
		stats.Ticks++
		if err := tick.Step(n, now-deadline); err != nil {
			stats.Elapsed += time.Duration(period) // the last tick's own
			return err
		}
	}
}

// spareThreads leaves idle threads with the scheduler. It would otherwise start
// them, and allocate, when the loop and the log first sleep in the kernel.
func spareThreads() {
	const spares = 6
	var holding, done sync.WaitGroup
	holding.Add(spares)
	for range spares {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			holding.Wait()
		})
	}
	done.Wait()
}
