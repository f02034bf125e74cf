package nn

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A job does one of a round's tasks. No two calls run at once with the same worker.
type job func(worker, task int)

// A team runs rounds of tasks that last microseconds, too short to wake a goroutine for, so its members spin between
// rounds. Worker 0, the leader, is the caller of run. Every worker starts on its own share of the tasks, which keeps
// their data in its cache, and then takes whatever is left: nobody waits for a helper that has not started.
//
// On a busy machine, though, a helper holds up the round if it loses its processor in mid-task, and wastes the
// leader's if it spins there. Then the leader works alone for a while, and the helpers sleep.
type team struct {
	workers int
	claims  []counter // per task: the last round in which it was taken
	round   counter
	pending counter // tasks of this round not yet finished
	job     job
	trial   trial // the leader's

	started, finished signal
	helpers           sync.WaitGroup
	dismissed         atomic.Bool
}

// A counter has a cache line to itself.
type counter struct {
	atomic.Uint32
	_ [124]byte
}

const spinTime = 100 * time.Microsecond

func newTeam(workers, tasks int) *team {
	t := &team{workers: workers, claims: make([]counter, tasks), trial: trial{start: time.Now()}}
	t.started.cond.L, t.finished.cond.L = new(sync.Mutex), new(sync.Mutex)
	for worker := 1; worker < workers; worker++ {
		t.helpers.Go(func() { t.help(worker) })
	}
	return t
}

// run does j for every task, and returns when all are done.
func (t *team) run(j job) {
	if t.workers == 1 || time.Since(t.trial.start) < 0 {
		for task := range t.claims {
			j(0, task)
		}
		return
	}
	t.job = j
	t.pending.Store(uint32(len(t.claims)))
	round := t.round.Add(1)
	t.started.notify()
	done := t.work(0, round)
	slept := t.finished.await(func() bool { return t.pending.Load() == 0 })
	t.trial.record(time.Now(), 0 < done && done < len(t.claims), slept)
}

// dismiss ends the helpers.
func (t *team) dismiss() {
	t.dismissed.Store(true)
	t.started.notify()
	t.helpers.Wait()
}

func (t *team) help(worker int) {
	var round uint32
	for !t.dismissed.Load() {
		t.started.await(func() bool { return t.round.Load() != round || t.dismissed.Load() })
		round = t.round.Load()
		t.work(worker, round)
	}
}

// work does the tasks of a round that nobody has taken, and counts them. If the round is already over, there are none.
func (t *team) work(worker int, round uint32) (done int) {
	first, _ := share(len(t.claims), worker, t.workers)
	for i := range t.claims {
		task := (first + i) % len(t.claims)
		if claim := &t.claims[task]; claim.Load() == round-1 && claim.CompareAndSwap(round-1, round) {
			t.job(worker, task)
			done++
		}
	}
	if done > 0 && t.pending.Add(uint32(-done)) == 0 {
		t.finished.notify()
	}
	return done
}

// A trial judges, over a few milliseconds at a time, whether a team has the processors that it needs.
type trial struct {
	start          time.Time // in the future while the leader works alone
	rounds, shared int
	slept          time.Duration
	pause          time.Duration // before this trial
}

const trialTime, longestPause = 5 * time.Millisecond, 320 * time.Millisecond

// record notes whether the leader shared a round with a helper, and how long it then slept. The pause before the
// next trial grows with each one that fails.
func (t *trial) record(now time.Time, shared bool, slept time.Duration) {
	t.rounds++
	t.slept += slept
	if shared {
		t.shared++
	}
	length := now.Sub(t.start)
	if length < trialTime {
		return
	}
	var pause time.Duration
	if t.shared <= t.rounds/3 || t.slept > length/2 {
		pause = min(max(4*t.pause, trialTime), longestPause)
	}
	*t = trial{start: now.Add(pause), pause: pause}
}

// A signal lets goroutines wait for a condition on atomic variables. It is cheap while nobody sleeps.
type signal struct {
	sleepers atomic.Int32
	cond     sync.Cond
}

// await spins, then yields, then sleeps until ready. It returns the time that it slept.
func (s *signal) await(ready func() bool) time.Duration {
	var start time.Time
	for spins := 1; !ready(); spins++ {
		switch {
		case spins%4096 != 0:
		case start.IsZero():
			start = time.Now()
		case time.Since(start) < spinTime:
			runtime.Gosched()
		default:
			s.sleep(ready)
			return time.Since(start)
		}
	}
	return 0
}

func (s *signal) sleep(ready func() bool) {
	s.cond.L.Lock()
	defer s.cond.L.Unlock()
	s.sleepers.Add(1)
	defer s.sleepers.Add(-1)
	for !ready() {
		s.cond.Wait()
	}
}

// notify follows a change that may have made a waiter ready.
func (s *signal) notify() {
	if s.sleepers.Load() > 0 {
		s.cond.L.Lock()
		defer s.cond.L.Unlock()
		s.cond.Broadcast()
	}
}
