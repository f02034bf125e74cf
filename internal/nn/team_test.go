package nn

import (
	"sync"
	"testing"
	"time"
)

func TestTeamDoesEveryTaskOncePerRound(t *testing.T) {
	const tasks = 7
	for _, workers := range []int{1, 2, 5} {
		team := newTeam(workers, tasks)
		var done [tasks]int
		busy := make([]sync.Mutex, workers)
		for round := 1; round <= 300; round++ {
			if round%100 == 0 {
				time.Sleep(5 * spinTime) // so that the helpers fall asleep
			}
			team.run(func(worker, task int) {
				if !busy[worker].TryLock() {
					t.Errorf("worker %d runs two tasks at once", worker)
					return
				}
				defer busy[worker].Unlock()
				if round%30 == 0 {
					time.Sleep(2 * spinTime) // so that the leader does
				}
				done[task]++
			})
			for task, times := range done {
				if times != round {
					t.Fatalf("%d workers: task %d was done %d times in %d rounds", workers, task, times, round)
				}
			}
		}
		team.dismiss()
	}
}

func TestHelpersTakePart(_ *testing.T) {
	team := newTeam(3, 3)
	defer team.dismiss()
	time.Sleep(5 * spinTime)
	// This returns only if all three tasks run at once.
	var arrived sync.WaitGroup
	arrived.Add(3)
	team.run(func(_, _ int) {
		arrived.Done()
		arrived.Wait()
	})
}

func TestFailedTrialsLengthenThePause(t *testing.T) {
	var trial trial
	for i, c := range []struct {
		shared       bool
		slept, pause time.Duration
	}{
		{true, 0, 0},
		{false, 0, trialTime},
		{true, trialTime, 4 * trialTime},
		{false, 0, 16 * trialTime},
		{false, 0, longestPause},
		{false, 0, longestPause},
		{true, trialTime / 10, 0},
	} {
		end := trial.start.Add(trialTime)
		trial.record(end, c.shared, c.slept)
		if got := trial.start.Sub(end); got != c.pause {
			t.Errorf("trial %d is followed by a pause of %v, want %v", i, got, c.pause)
		}
	}
}
