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
// A helper that loses its processor in mid-task does hold up the round. When that costs more time than helpers save,
// the leader works alone for a while, and they sleep.
type team struct {
	workers int
	claims  []counter // per task: the last round in which it was taken
	round   counter
	pending counter // tasks of this round not yet finished
	job     job     // nil once dismissed

	started, finished signal
	helpers           sync.WaitGroup

	// Only the leader uses these.
	since     time.Time     // when the present spell of teamwork began, or will begin
	stalled   time.Duration // time asleep in this spell
	solitude  time.Duration // the length of the last spell alone
	dismissed atomic.Bool
}

// A counter has a cache line to itself.
type counter struct {
	atomic.Uint32
	_ [124]byte
}

const (
	spinTime    = 100 * time.Microsecond
	trialTime   = 10 * time.Millisecond // teamwork is judged over spells of about this length
	maxSolitude = 32 * trialTime
)

func newTeam(workers, tasks int) *team {
	t := &team{workers: workers, claims: make([]counter, tasks), since: time.Now()}
	t.started.cond.L, t.finished.cond.L = new(sync.Mutex), new(sync.Mutex)
	for worker := 1; worker < workers; worker++ {
		t.helpers.Go(func() { t.help(worker) })
	}
	return t
}

// run does j for every task, and returns when all are done.
func (t *team) run(j job) {
	if t.workers == 1 || time.Since(t.since) < 0 {
		for task := range t.claims {
			j(0, task)
		}
		return
	}
	t.job = j
	t.pending.Store(uint32(len(t.claims)))
	round := t.round.Add(1)
	t.started.notify()
	t.work(0, round)
	t.judge(t.finished.await(func() bool { return t.pending.Load() == 0 }))
}

// judge starts a spell alone if the leader slept through a third of this spell of teamwork.
func (t *team) judge(slept time.Duration) {
	t.stalled += slept
	spell := time.Since(t.since)
	if spell < trialTime {
		return
	}
	if t.stalled > spell/3 {
		t.solitude = min(max(2*t.solitude, trialTime), maxSolitude)
	} else {
		t.solitude = 0
	}
	t.since, t.stalled = time.Now().Add(t.solitude), 0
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

// work does the tasks of a round that nobody has taken. If the round is already over, there are none.
func (t *team) work(worker int, round uint32) {
	first, _ := share(len(t.claims), worker, t.workers)
	done := 0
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
