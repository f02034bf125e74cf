package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/runtime/loop"
	"github.com/ebbctl/ebbctl/runtime/record"
	"github.com/ebbctl/ebbctl/runtime/sim"
)

const maxRate = 1e6

type runFlags struct {
	plant    cli.PlantFlags
	sim      bool
	rate     float64
	duration time.Duration
	log      string
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run POLICY --sim",
		Short: "Run a policy in the real-time loop",
		Args:  cli.Args(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(f.check(cmd), cli.KeepInput(f.log, args[0])); err != nil {
				return err
			}
			config, err := f.configure(args[0])
			if err != nil {
				return err
			}
			ctx, stop := cli.Interruptible(cmd, stoppingSignals()...)
			defer stop()
			report, err := f.run(ctx, config)
			if report == nil {
				return err
			}
			return cmp.Or(err, cli.Report(cmd, report, report.text))
		},
	}
	f.plant.AddTo(cmd)
	cmd.Flags().BoolVar(&f.sim, "sim", false, "control a simulation of the policy's own plant")
	cmd.Flags().Float64Var(&f.rate, "rate", 0, "tick at this many `Hz` (default: the policy's rate)")
	cmd.Flags().DurationVar(&f.duration, "duration", 0, "stop after this time, such as 5s (default: at Ctrl-C)")
	cmd.Flags().StringVar(&f.log, "log", "", "write every tick to this CSV `file`")
	return cli.WithJSON(cmd)
}

func (f *runFlags) check(cmd *cobra.Command) error {
	switch {
	case !f.sim:
		return errors.New("say what to control: --sim")
	case cmd.Flags().Changed("rate") && !(f.rate >= 1/maxRate && f.rate <= maxRate):
		return fmt.Errorf("--rate is %g; it must be positive, and at most %.0f", f.rate, maxRate)
	case cmd.Flags().Changed("duration") && f.duration <= 0:
		return fmt.Errorf("--duration is %v; it must be positive", f.duration)
	}
	return nil
}

// configure reads and checks everything, before any output is on or any file is written.
func (f *runFlags) configure(policyPath string) (config loop.Config, err error) {
	pol, prob, err := cli.LoadPolicy(policyPath, "")
	if err != nil {
		return config, err
	}
	config.Problem = prob
	if config.Controller, err = control.New(pol, control.Settings{Rate: f.rate, Model: prob.Model}); err != nil {
		return config, err
	}
	c, err := f.plant.Case(prob, pol.Goal)
	if err != nil {
		return config, err
	}
	config.World, err = sim.NewWorld(prob, config.Controller.Rate(), pol.Rest, c)
	return config, err
}

// run returns a report once the loop has started, even beside an error.
func (f *runFlags) run(ctx context.Context, config loop.Config) (*runReport, error) {
	closeLog, err := attachLog(&config, f.log)
	if err != nil {
		return nil, err
	}
	tick, err := loop.NewTick(config)
	if err != nil {
		_, _ = closeLog() // it is empty
		return nil, err
	}
	// Ticks make no garbage, but Go would still collect every two minutes.
	debug.SetGCPercent(-1)
	tick.Arm()
	stats, fault := loop.Run(ctx, tick, loop.Settings{Duration: f.duration})

	report := newRunReport(stats, config.Controller.Rate(), config.Problem.Model.States, tick.Frame().X)
	report.Dropped, err = closeLog()
	switch {
	case fault != nil:
		report.Fault = fault.Error()
		return report, cli.Failed("switched off at t = %.6g s: %w", tick.Frame().T, fault)
	case err != nil:
		return report, cli.Failed("the log is incomplete: %w", err)
	}
	return report, nil
}

// attachLog makes the tick log to the file at path, if one is named. The file grows
// in place, so that a power cut leaves the rows before it.
func attachLog(config *loop.Config, path string) (closeLog func() (dropped int64, err error), err error) {
	if path == "" {
		return func() (int64, error) { return 0, nil }, nil
	}
	// The disk may stall for this long before rows are lost.
	const seconds, mostRows = 8, 1 << 16
	columns := loop.Columns(config.Problem)
	ring, err := record.OpenRing(make([]byte, record.RingSize(len(columns), int(min(seconds*config.Controller.Rate()+2, mostRows)))), len(columns))
	if err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	config.Log = ring.Push
	stop := record.Drain(file, columns, ring)
	return func() (int64, error) {
		dropped, err := stop()
		return dropped, cmp.Or(err, file.Close())
	}, nil
}
