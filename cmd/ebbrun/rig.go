package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/rig"
	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/internal/config"
	"github.com/ebbctl/ebbctl/runtime/supervise"
)

// rigWorld is a robot that is wired to this board, or an emulation of it.
type rigWorld struct {
	plant   *cli.PlantFlags
	cmd     *cobra.Command
	path    string
	emulate bool
}

func (w *rigWorld) addFlags(cmd *cobra.Command) string {
	w.cmd = cmd
	cmd.Flags().StringVar(&w.path, "rig", "", "control the robot that this rig `file` describes")
	cmd.Flags().BoolVar(&w.emulate, "emulate", false, "with --rig: run its drivers on emulated chips and a simulated plant")
	return "rig"
}

func (w *rigWorld) adjust(s *supervise.Settings) error {
	switch changed := w.cmd.Flags().Changed; {
	case w.emulate:
		s.World = "emulated rig"
	case changed("param") || changed("seed"):
		return errors.New("--param and --seed change a simulated plant, so with --rig they need --emulate")
	case changed("from") && !s.Arm:
		return errors.New("--from says where the robot is when it arms: add --arm, or give it to ebbrun arm")
	}
	s.Guards, s.Measurements = rig.GuardNames, w.measurements
	return cli.KeepInput(s.Log, w.path)
}

func (w *rigWorld) load(s *supervise.Setup) (*rig.Rig, error) {
	data, err := s.ReadFile(w.path)
	if err != nil {
		return nil, err
	}
	text, err := config.Text(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return rig.Parse(w.path, text)
}

func (w *rigWorld) measurements(s *supervise.Setup) ([]string, error) {
	r, err := w.load(s)
	if err != nil {
		return nil, err
	}
	return r.Measurements(s.Problem)
}

func (w *rigWorld) Secure(s *supervise.Setup) (cutoff supervise.Cutoff, err error) {
	r, err := w.load(s)
	if err != nil {
		return cutoff, err
	}
	b, err := openOutputs(r, w.emulate, s.Shared)
	if err != nil {
		return cutoff, err
	}
	cutoff.SwitchOff, cutoff.Refusal = func() error { return r.SwitchOff(b) }, r.Runaway(b.Facts())
	if r.Enable != nil {
		cutoff.Enable, err = r.Enable.Open(b)
	}
	if errors.Is(err, board.ErrBusy) {
		err = fmt.Errorf("%w; is another loop running?", err)
	}
	if err != nil {
		// A fault of the file is the likelier cause, and the first to mend.
		err = cmp.Or(r.Check(s.Problem), fmt.Errorf("%s: enable: %w", w.path, err))
	}
	return cutoff, err
}

// openOutputs returns this machine's board, or an emulated one with the rig's outputs.
func openOutputs(r *rig.Rig, emulate bool, shared []byte) (board.Board, error) {
	if !emulate {
		return board.Open("")
	}
	outputs, err := r.EmulateOutputs(shared)
	if err != nil {
		return nil, err
	}
	return outputs.Bench.Board(), nil
}

func (w *rigWorld) Open(s *supervise.Setup) (plant supervise.Plant, err error) {
	r, err := w.load(s)
	if err != nil {
		return plant, err
	}
	b, err := openOutputs(r, w.emulate, s.Shared)
	if err != nil {
		return plant, err
	}
	var world *rig.World
	if w.emulate {
		world, err = w.emulated(r, s)
	} else {
		world, err = r.Open(b, s.Problem)
	}
	if err != nil {
		return plant, err
	}
	return supervise.Plant{Config: world.Config(s.Controller), Close: func() {
		if r.Enable != nil {
			_, _ = r.Enable.Open(b) // takes it off, if the supervisor has died and so let go of it
		}
	}}, nil
}

func (w *rigWorld) emulated(r *rig.Rig, s *supervise.Setup) (*rig.World, error) {
	e, err := r.Emulation(s.Problem)
	if err != nil {
		return nil, err
	}
	if err := w.plant.Apply(e.Start, e.Params, s.Problem); err != nil {
		return nil, err
	}
	if e.Shared = s.Shared; w.cmd.Flags().Changed("seed") {
		e.Seed, _ = w.cmd.Flags().GetUint64("seed") // it exists
	}
	robot, err := r.Emulate(s.Problem, e)
	if err != nil {
		return nil, err
	}
	return robot.Open()
}
