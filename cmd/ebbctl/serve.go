package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/link"
	"github.com/ebbctl/ebbctl/hil/rig"
	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/internal/realtime"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/sim"
)

type serveFlags struct {
	plant    cli.PlantFlags
	url, rig string
	lockstep bool
	faults   []string
	duration time.Duration
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve PROBLEM --link URL",
		Short: "Play the plant for a controller elsewhere, and judge its run",
		Example: `  ebbctl serve pendulum.toml --link udp://127.0.0.1:9000 &
  ebbrun run pendulum.policy --link udp://127.0.0.1:9000 --arm --duration 12s`,
		Args: cli.Args(1),
		RunE: f.run,
	}
	f.plant.AddTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.url, "link", "", "listen at this `URL`: udp://127.0.0.1:PORT, serial://DEVICE or pty:")
	flags.BoolVar(&f.lockstep, "lockstep", false, "wait for each command, instead of keeping real time")
	flags.StringVar(&f.rig, "rig", "", "with --link, send the raw measurements of this rig `file`, emulated; without, play the plant on its wires")
	flags.StringArrayVar(&f.faults, "faults", nil, "harm records: the chances `loss=0.05`, duplicate, reorder and corrupt; delay and jitter in seconds")
	flags.DurationVar(&f.duration, "duration", 0, "stop after this time (default: when the controller leaves, or at Ctrl-C)")
	return cli.WithJSON(cmd)
}

func (f *serveFlags) run(cmd *cobra.Command, args []string) error {
	switch {
	case f.url == "" && f.rig == "":
		return errors.New("say where to play the plant: --link URL, or --rig FILE")
	case f.url == "" && (f.lockstep || f.faults != nil):
		return errors.New("--lockstep and --faults need --link")
	case cmd.Flags().Changed("duration") && f.duration <= 0:
		return fmt.Errorf("--duration is %v; it must be positive", f.duration)
	}
	p, err := problem.Load(args[0])
	if err != nil {
		return err
	}
	goal, _, _ := p.Rest()
	c, err := f.plant.Case(p, goal)
	if err != nil {
		return err
	}
	ctx, stop := cli.Interruptible(cmd)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(f.duration, math.MaxInt64))
	defer cancel()
	serve := f.overLink
	if f.url == "" {
		serve = f.onWires
	}
	report, err := serve(ctx, cmd, p, c)
	if report == nil {
		return err
	}
	verdict := report.verdict()
	if err = cmp.Or(err, cli.Report(cmd, report, report.text), verdict); err != nil {
		return cli.Failed("%w", err)
	}
	return nil
}

// overLink and onWires return a report once they have begun to serve, even beside an error.
func (f *serveFlags) overLink(ctx context.Context, cmd *cobra.Command, p *problem.Problem, c sim.Case) (*serveReport, error) {
	say := func(event string) { fmt.Fprintln(cmd.ErrOrStderr(), event) }
	settings := link.ServerSettings{Signals: link.StateSignals(p), Lockstep: f.lockstep, Notify: say}
	var plant *sim.Referee
	var err error
	if settings.Faults, err = parseFaults(f.faults, c.Seed); err != nil {
		return nil, err
	}
	if f.rig == "" {
		plant, err = link.NewPlant(p, c)
	} else {
		plant, settings.Signals, err = f.emulatedRobot(cmd, p, c.Seed)
	}
	if err != nil {
		return nil, err
	}
	server, err := link.Listen(f.url, plant, settings)
	if err != nil {
		return nil, err
	}
	say("listening on " + server.URL())
	if !f.lockstep {
		keepTime()
	}
	err = errors.Join(server.Serve(ctx), server.Close())
	counts := server.Counts()
	return newServeReport(p, plant, &counts), err
}

// emulatedRobot is as the rig file's [emulate] table says, but for what the flags change.
func (f *serveFlags) emulatedRobot(cmd *cobra.Command, p *problem.Problem, seed uint64) (_ *sim.Referee, s link.Signals, err error) {
	r, err := rig.Load(f.rig)
	if err != nil {
		return nil, s, err
	}
	e, err := r.Emulation(p)
	if err == nil {
		err = f.plant.Apply(e.Start, e.Params, p)
	}
	if cmd.Flags().Changed("seed") {
		e.Seed = seed
	}
	if err != nil {
		return nil, s, err
	}
	robot, err := r.Emulate(p, e)
	if err != nil {
		return nil, s, err
	}
	w, err := robot.Serve()
	if err != nil {
		return nil, s, err
	}
	return sim.NewReferee(p, w, robot.Plant), link.RawSignals(p, w.Measurements()), nil
}

func (f *serveFlags) onWires(ctx context.Context, cmd *cobra.Command, p *problem.Problem, c sim.Case) (*serveReport, error) {
	r, err := rig.Load(f.rig)
	if err != nil {
		return nil, err
	}
	plant, err := link.NewPlant(p, c)
	if err = cmp.Or(err, r.CheckMirror(p)); err != nil {
		return nil, err
	}
	b, err := board.Open("")
	if err != nil {
		return nil, err
	}
	defer b.Close() //nolint:errcheck // the outputs are off by then
	mirror, err := r.Mirror(b, p, plant, c.Params)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "holding the plant until the controller's outputs move")
	keepTime()
	steps, missed, err := mirror.Run(ctx)
	report := newServeReport(p, plant, nil)
	report.Steps, report.Missed = steps, missed
	return report, err
}

// keepTime asks for a real-time priority below a controller's, since a plant that stalls
// fails a good one. Without the right, it serves all the same.
func keepTime() { _ = realtime.RaiseProcess(40) }

func parseFaults(flag []string, seed uint64) (*link.Faults, error) {
	if flag == nil {
		return nil, nil
	}
	const chances, longest = 4, 10
	names := []string{"loss", "duplicate", "reorder", "corrupt", "delay", "jitter"}
	v := make([]float64, len(names))
	if err := cli.Assign(v, names, "faults", flag); err != nil {
		return nil, err
	}
	if slices.Min(v) < 0 || slices.Max(v[:chances]) > 1 || slices.Max(v) > longest {
		return nil, fmt.Errorf("--faults: a chance must be from 0 to 1, and a time from 0 to %d seconds", longest)
	}
	return &link.Faults{Loss: v[0], Duplicate: v[1], Reorder: v[2], Corrupt: v[3], Delay: time.Duration(v[4] * 1e9), Jitter: time.Duration(v[5] * 1e9), Seed: seed}, nil
}

type serveReport struct {
	Success bool         `json:"success"`
	Runs    []servedRun  `json:"runs"`
	Link    *link.Counts `json:"link,omitempty"`
	Steps   int64        `json:"steps,omitempty"`
	Missed  int64        `json:"missed,omitempty"`

	length float64 // of a complete run
}

// servedRun lasts from arming to switching off.
type servedRun struct {
	Success  bool                  `json:"success"`
	Complete bool                  `json:"complete"`
	Reason   sim.Reason            `json:"reason"`
	Seconds  float64               `json:"seconds"`
	Settled  cli.Number            `json:"settled"`
	Final    map[string]cli.Number `json:"final"`

	final string
}

func newServeReport(p *problem.Problem, plant *sim.Referee, counts *link.Counts) *serveReport {
	r := &serveReport{Runs: []servedRun{}, Link: counts, length: plant.Length()}
	for _, o := range plant.Outcomes() {
		run := servedRun{
			Success: o.Success, Complete: o.Reason != sim.Unfinished, Reason: o.Reason, Seconds: o.Duration, Settled: cli.Number(o.Settled),
			Final: cli.Named(p.Model.States, o.Final), final: fmt.Sprintf("at %.4g s\t%s", min(o.Duration, p.Goal.Horizon), cli.Pairs(p.Model.States, o.Final)),
		}
		// A run that was stopped early at its goal passes, unless a dead link stopped it.
		if !run.Complete && !math.IsInf(o.Settled, 0) && p.Goal.Samples == nil && (counts == nil || counts.Silences == 0) {
			run.Success, run.Reason = true, ""
		}
		r.Runs = append(r.Runs, run)
	}
	r.Success = r.verdict() == nil
	return r
}

func (r *serveReport) verdict() error {
	if len(r.Runs) == 0 {
		return errors.New("no controller drove the plant; ebbrun run needs --arm, or ebbrun arm")
	}
	for _, run := range r.Runs {
		if !run.Success {
			return fmt.Errorf("the run failed: %s", run.Reason)
		}
	}
	return nil
}

func (r *serveReport) text(w io.Writer) {
	for _, run := range r.Runs {
		switch {
		case !run.Success:
			fmt.Fprintf(w, "result\tfailure: %s\n", run.Reason)
		case !run.Complete:
			fmt.Fprintf(w, "result\tsuccess so far; the horizon and the hold take %.4g s\n", r.length)
		default:
			fmt.Fprint(w, "result\tsuccess\n")
		}
		fmt.Fprintf(w, "driven\tfor %.4g s\n%s\n", run.Seconds, run.final)
		if !math.IsInf(float64(run.Settled), 0) {
			fmt.Fprintf(w, "settled\tafter %.4g s\n", run.Settled)
		}
	}
	if r.Link != nil {
		fmt.Fprintf(w, "records\t%v\n", r.Link)
	} else {
		fmt.Fprintf(w, "steps\t%d, %d missed\n", r.Steps, r.Missed)
	}
}
