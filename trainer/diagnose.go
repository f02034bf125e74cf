package trainer

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/exam"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

// diagnose says why runs failed, in the terms of the problem file.
func diagnose(ctx context.Context, s *learn.Study, pol *policy.Policy, cases []sim.Case, outcomes []sim.Outcome) ([]string, error) {
	var failed []sim.Case
	reasons, saturated := map[sim.Reason]int{}, 0.0
	for i, o := range outcomes {
		if !o.Success {
			failed, saturated = append(failed, cases[i]), saturated+o.Saturated
			reasons[o.Reason]++
		}
	}
	if failed == nil {
		return nil, nil
	}
	var counts []string
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		counts = append(counts, fmt.Sprintf("%s (%d)", reason, reasons[reason]))
	}
	lines := []string{fmt.Sprintf("%d of %d runs failed: %s.", len(failed), len(outcomes), strings.Join(counts, ", "))}
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }

	if where := exam.WhereRunsFail(s, cases, outcomes); where != "" {
		say("%s", where)
	}
	if count := undefinedStarts(s, failed); count > 0 {
		say("The equations have no value at the start of %d of them. Narrow the starts, or guard the expression, as in sqrt(max(h, 0)).", count)
	}
	if names := unreachable(s); names != nil {
		say("The plant is not controllable: the inputs cannot steer %s freely. Add an input, or leave that out of the goal.", strings.Join(names, ", "))
	}
	if share := saturated / float64(len(failed)); share > 0.2 {
		say("The input saturates: it is at a limit for %.0f %% of a failed run. Widen its limits, or narrow the starts.", 100*share)
	}
	if !pol.Law.Timed {
		arrival, err := lateArrival(ctx, s, pol, failed)
		if err != nil {
			return nil, err
		}
		if arrival < math.Inf(1) {
			say("The horizon is too short: given time, the runs that missed the goal are there by %.3g s, and goal.horizon is %g s.", arrival, s.Goal.Horizon)
		}
	} else if 2*reasons[sim.MissedGoal] > len(failed) {
		say("The horizon is too short, or the tolerance too tight: these runs are not at the goal after %g s.", s.Goal.Horizon)
	}
	var from []string
	for i, name := range pol.States {
		from = append(from, fmt.Sprintf("%s=%g", name, failed[0].Start[i]))
	}
	say("One start that fails: %s", strings.Join(from, ","))
	for _, span := range s.Goal.Range {
		lines[len(lines)-1] += fmt.Sprintf(" --goal %s=%g", pol.States[span.State], failed[0].Goal[span.State])
	}
	return lines, nil
}

// undefinedStarts counts the cases that begin where some rate is not finite.
func undefinedStarts(s *learn.Study, cases []sim.Case) (count int) {
	starts := make([][]float64, len(cases))
	for i, c := range cases {
		starts[i] = c.Start
	}
	for _, square := range s.Sample([]*expr.Expr{expr.Dot(s.Model.F, s.Model.F)}, starts)[0] {
		if !(square < math.Inf(1)) {
			count++
		}
	}
	return count
}

// lateArrival lets failed runs go on, and returns the time by which they reach
// the goal, or infinity unless most of them do.
func lateArrival(ctx context.Context, s *learn.Study, pol *policy.Policy, failed []sim.Case) (float64, error) {
	const longer, most = 8, 32
	failed = slices.Clone(failed[:min(len(failed), most)])
	for i := range failed {
		failed[i].Duration = longer * s.Goal.Horizon
	}
	outcomes, err := sim.Trials(ctx, pol, s.Problem, failed)
	var times []float64
	for _, o := range outcomes {
		if o.Settled < 0.9*longer*s.Goal.Horizon {
			times = append(times, o.Settled)
		}
	}
	if 2*len(times) <= len(failed) {
		return math.Inf(1), err
	}
	return slices.Max(times), err
}
