package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/doctor"
	"github.com/ebbctl/ebbctl/hil/rig"
	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/supervise"
)

type doctorFlags struct {
	policy, problem        string
	from                   []string
	rate, duty             float64
	emulate, turn, offsets bool
}

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{Use: "doctor RIG", Short: "Check the board and the wiring, and say how to fix them", Args: cli.Args(1), RunE: f.run}
	flags := cmd.Flags()
	flags.StringVar(&f.policy, "policy", "", "check the rig against this policy `file`'s problem and rate")
	flags.StringVar(&f.problem, "problem", "", "or against this problem `file`")
	flags.Float64Var(&f.rate, "rate", 0, "check the buses against this many `Hz` (default: the problem's)")
	flags.BoolVar(&f.emulate, "emulate", false, "examine emulated chips")
	flags.BoolVar(&f.turn, "turn", false, "turn each motor for 0.3 s, to check the signs; lift the wheels first")
	flags.Float64Var(&f.duty, "duty", 0.3, "how hard --turn drives, up to 1")
	flags.BoolVar(&f.offsets, "offsets", false, "measure the sensors' offsets, with the robot at rest")
	flags.StringArrayVar(&f.from, "from", nil, "the robot rests at `x=1,v=0` (default: the middle of the start region)")
	cmd.MarkFlagsMutuallyExclusive("policy", "problem")
	return cli.WithJSON(cmd)
}

func (f *doctorFlags) run(cmd *cobra.Command, args []string) error {
	r, err := rig.Load(args[0])
	if err != nil {
		return err
	}
	model, err := f.model(r)
	if err != nil {
		return err
	}
	ctx, stop := supervise.Interruptible(cmd.Context())
	defer stop()
	patient, err := f.examine(ctx, r, model)
	if err != nil {
		return err
	}
	if f.offsets {
		err = patient.Offsets(ctx, model)
	}
	if f.turn && err == nil {
		err = patient.Turn(ctx, model, f.duty)
	}
	reportErr := cli.Report(cmd, map[string]any{"findings": patient.Findings, "problems": patient.Problems()}, func(w io.Writer) {
		for _, finding := range patient.Findings {
			fmt.Fprintf(w, "%s\t%s\t%s\n", finding.Verdict, finding.Check, finding.Text)
		}
	})
	switch {
	case err != nil:
		return cli.Failed("%w", err)
	case patient.Problems() > 0:
		return cli.Failed("found %d problem(s)", patient.Problems())
	}
	return reportErr
}

// model checks the flags, and returns what they say about the robot, if anything.
func (f *doctorFlags) model(r *rig.Rig) (m doctor.Model, err error) {
	switch {
	case !(f.duty > 0 && f.duty <= 1):
		return m, fmt.Errorf("--duty is %g; it must be above 0, and at most 1", f.duty)
	case !(f.rate >= 0) || math.IsInf(f.rate, 0):
		return m, fmt.Errorf("--rate is %g; it must be positive", f.rate)
	case f.policy != "":
		_, m.Problem, err = cli.LoadPolicy(f.policy, "")
	case f.problem != "":
		m.Problem, err = problem.Load(f.problem)
	case f.turn || f.offsets || f.from != nil:
		return m, errors.New("--turn, --offsets and --from need the robot's model: add --problem or --policy")
	default:
		return m, nil
	}
	if err != nil {
		return m, err
	}
	m.Pose, f.rate = doctor.RestPose(m.Problem), cmp.Or(f.rate, m.Problem.Rate)
	return m, cmp.Or(r.Check(m.Problem), cli.Assign(m.Pose, m.Problem.Model.States, "from", f.from))
}

func (f *doctorFlags) examine(ctx context.Context, r *rig.Rig, m doctor.Model) (*doctor.Patient, error) {
	switch {
	case f.emulate && m.Problem == nil:
		chips, err := r.EmulateChips()
		if err != nil {
			return nil, err
		}
		return doctor.Examine(chips.Bench.Board(), r, f.rate), nil
	case f.emulate:
		e, _ := r.Emulation(m.Problem) // Check has read it
		e.Start = m.Pose
		robot, err := r.Emulate(m.Problem, e)
		if err != nil {
			return nil, err
		}
		return doctor.Emulated(robot, r, f.rate), nil
	}
	sockets, _ := supervise.Find() // another user's loop shows as a busy enable line
	if slices.ContainsFunc(sockets, func(socket string) bool {
		status, err := ask(ctx, socket, supervise.Request{Command: "status"})
		return err == nil && status.World == "rig"
	}) {
		return nil, cli.Failed("a loop is using the board, and the checks would reset its chips; stop it first")
	}
	b, err := board.Open("")
	if err != nil {
		return nil, err
	}
	patient := doctor.Examine(b, r, f.rate)
	lacks := supervise.Lacks()
	for _, lack := range lacks {
		patient.Note("real time", doctor.Warning, "this user gets no %s", lack)
	}
	if lacks == nil {
		patient.Note("real time", doctor.OK, "this user gets real-time priority and locked memory")
	}
	return patient, nil
}
