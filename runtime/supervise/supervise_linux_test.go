package supervise

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ebbctl/ebbctl/internal/policytest"
	"github.com/ebbctl/ebbctl/runtime/sim"
)

// The tests of ebbrun hold the two processes to every mishap. These also run on ARM,
// under an emulator.

func TestMain(m *testing.M) {
	if !IsLoop() {
		os.Exit(m.Run())
	}
	if Loop(cart{}) != nil {
		os.Exit(1)
	}
}

// cart is a simulation that starts at 1. It never opens if the supervisor says so.
type cart struct {
	neverOpens bool
	cutoff     Cutoff
}

func (c cart) Secure(s *Setup) (Cutoff, error) {
	if c.neverOpens {
		s.Shared[0] = 1
	}
	return c.cutoff, nil
}

func (cart) Open(s *Setup) (plant Plant, err error) {
	if s.Shared[0] == 1 {
		time.Sleep(time.Hour)
	}
	plant.Config.World, err = sim.NewWorld(s.Problem, s.Controller.Rate(), s.Policy.Rest, sim.Case{Start: []float64{1}})
	return plant, err
}

func cartSettings(t *testing.T) Settings {
	t.Setenv(FolderVariable, t.TempDir())
	s := Settings{Policy: filepath.Join(t.TempDir(), "p"), Simulated: true, Priority: -1, Timeout: time.Minute, Duration: 200 * time.Millisecond}
	if err := policytest.Formula(t, policytest.Problem(t, `
plant = { states = ["x"], inputs = ["u"], dynamics = { x = "u" } }
start.state = { x = 1 }
goal = { state = { x = 0 }, horizon = 5, tolerance = 0.01 }
control.rate = 100
`), "2").Save(s.Policy); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRunTicksInAnotherProcessAndReportsAFailureToSwitchOff(t *testing.T) {
	stuck := errors.New("stuck")
	status, err := Run(t.Context(), cart{cutoff: Cutoff{SwitchOff: func() error { return stuck }}}, cartSettings(t))
	if !errors.Is(err, stuck) || status.Loop == os.Getpid() || status.Ticks+status.Missed != 20 || status.Armed {
		t.Fatalf("got %+v, %v", status, err)
	}
	if x := status.States[0].Value; status.Missed == 0 && math.Abs(float64(x-(1+2*status.T))) > 1e-9 {
		t.Errorf("x is %v at %v s", x, status.T)
	}
}

func TestAWorldThatNeverOpensCanBeGivenUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if status, err := Run(ctx, cart{neverOpens: true}, cartSettings(t)); status != nil || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestAPauseOfTheWholeMachineIsNoSilence(t *testing.T) {
	var b block
	l, now := listener{pulse: &b.loopPulse}, time.Hour
	b.loopPulse.Add(1)
	l.listen(now)
	if now += time.Second; l.listen(now) >= strictTimeout {
		t.Error("one late look counts as a hang")
	}
	for range strictTimeout / watchPeriod {
		now += watchPeriod
		l.listen(now)
	}
	if l.listen(now) < strictTimeout {
		t.Error("a real silence does not")
	}
}
