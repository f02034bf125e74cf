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

func TestHelpersTakePart(t *testing.T) {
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
