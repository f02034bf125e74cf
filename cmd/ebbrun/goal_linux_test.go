package main

import (
	"math"
	"os"
	"testing"

	"github.com/ebbctl/ebbctl/internal/policytest"
)

const rail = `
[plant]
states = ["x", "v"]
inputs = ["force"]
dynamics = { x = "v", v = "force" }
[start]
state = { x = [-1, 1], v = 0 }
[goal]
state = { x = 0, v = 0 }
horizon = 1
tolerance = 0.05
[control]
rate = 1000
`

func TestTheGoalMovesWhileItRuns(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	// It is gentle enough to stay stable when a loaded machine misses ticks.
	must(t, policytest.Formula(t, policytest.Problem(t, rail), "-25*x - 8*v").Save(s.path("rail.policy")))
	must(t, os.WriteFile(s.path("route.csv"), []byte("t,x\n0,0.5\n3600,0\n"), 0o600))
	s.start(s.command("ebbrun", "run", "rail.policy", "--sim", "--json", "--waypoints", "route.csv"))
	s.ebbrun(0, "x=0.5 (waypoint 1 of 2)", "goal")
	s.ebbrun(0, "x=1.5", "goal", "x=3/2")
	s.ebbrun(0, "now running", "swap", "rail.policy")
	s.ebbrun(0, "x=1.5; arrived", "goal", "--wait")
	if x := float64(s.status().States[0].Value); math.Abs(x-1.5) > 0.1 {
		t.Errorf("it has arrived at %v", x)
	}
	s.ebbrun(1, "refused", "goal", "v=1")
	s.ebbrun(2, `"y" is not one of`, "goal", "y=1")
	s.stop()
}

func TestARefusedGoalLeavesTheOldOne(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	must(t, policytest.Formula(t, policytest.Problem(t, rail), "-x - v").Save(s.path("rail.policy")))
	s.start(s.command("ebbrun", "run", "rail.policy", "--sim", "--json", "--goal", "x=900"))
	s.ebbrun(1, "refused: the goal of v cannot move", "goal", "x=1,v=1")
	s.ebbrun(0, "x=900", "status")
	s.ebbrun(0, "x=800", "goal", "x=800")
	s.ebbrun(0, "disarmed", "disarm")
	s.ebbrun(1, "will not arrive", "goal", "--wait")
	if r := s.stop(); r.Allocs != 0 {
		t.Errorf("%d allocations", r.Allocs)
	}
}
