package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/runtime/supervise"
)

// taskFlags say what the controller is to do, in any world: where to go, and how to shake the plant.
type taskFlags struct {
	cli.GoalFlags
	cmd        *cobra.Command
	signal     string
	amplitudes []string
	band       []float64
	alone      bool
}

func (f *taskFlags) addTo(cmd *cobra.Command) {
	f.cmd = cmd
	f.AddTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.signal, "excite", "", "add a `signal`, chirp or steps, to the inputs, to record a log for ebbctl fit")
	flags.StringArrayVar(&f.amplitudes, "amplitude", nil, "the signal's peaks, as `volts=1.5` (default: a quarter of the way from rest to the further limit)")
	flags.Float64SliceVar(&f.band, "band", nil, "the signal's frequencies in Hz, as `0.5,10` (default: from 1/horizon to rate/20)")
	flags.Lookup("band").DefValue = ""
	flags.BoolVar(&f.alone, "alone", false, "drive the signal without the law, around the resting input")
	cmd.MarkFlagsMutuallyExclusive("alone", "goal", "waypoints")
}

func (f *taskFlags) check(duration time.Duration) error {
	switch excites := f.cmd.Flags().Changed("excite"); {
	case !excites && (f.amplitudes != nil || f.band != nil || f.alone):
		return errors.New("--amplitude, --band and --alone need --excite chirp or --excite steps")
	case excites && duration == 0:
		return errors.New("--excite needs a --duration, such as 30s, so that the shaking ends")
	case f.band != nil && (len(f.band) != 2 || !(f.band[0] > 0 && f.band[1] > 0)):
		return errors.New("--band takes two positive frequencies in Hz, such as 0.5,10")
	}
	return nil
}

// give sets the controller to the task.
func (f *taskFlags) give(s *supervise.Setup) error {
	goal, route, err := f.Read(s.Policy, s.ReadFile)
	if err = cmp.Or(err, s.Controller.Begin(goal, route)); err != nil || !f.cmd.Flags().Changed("excite") {
		return err
	}
	e := control.Excitation{Signal: control.Signal(f.signal), Amplitude: s.Controller.Amplitudes(), Alone: f.alone}
	e.Seed, _ = f.cmd.Flags().GetUint64("seed") // it exists
	if f.band != nil {
		e.Low, e.High = f.band[0], f.band[1]
	}
	if err := cli.Assign(e.Amplitude, s.Policy.Inputs, "amplitude", f.amplitudes); err != nil {
		return err
	}
	if err := s.Controller.Excite(e); err != nil {
		return fmt.Errorf("--excite: %w", err)
	}
	return nil
}

// tasked is a world whose controller has been given a task. The supervisor tries
// that first, so a bad one is refused before anything is touched.
type tasked struct {
	supervise.World
	task *taskFlags
}

func (w tasked) Secure(s *supervise.Setup) (supervise.Cutoff, error) {
	if err := w.task.give(s); err != nil {
		return supervise.Cutoff{}, err
	}
	return w.World.Secure(s)
}

func (w tasked) Open(s *supervise.Setup) (supervise.Plant, error) {
	if err := w.task.give(s); err != nil {
		return supervise.Plant{}, err
	}
	return w.World.Open(s)
}
