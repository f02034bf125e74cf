package trainer

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

const (
	testRuns = 1000
	pushRuns = 96
)

// test runs the policy from fresh starts, each with its own parameters, and
// stores the result and the trained region in it. It returns why runs failed.
func test(ctx context.Context, s *learn.Study, pol *policy.Policy) (diagnosis []string, err error) {
	if s.Model.F == nil {
		return nil, nil
	}
	p := *s.Problem
	if pol.Cost != "" {
		if p.Cost.Running, err = p.Model.Parse(pol.Cost); err != nil {
			return nil, err
		}
	}
	rng := rand.New(rand.NewPCG(p.Train.Seed, testStream))
	cases := make([]sim.Case, testRuns+pushRuns)
	for i := range cases {
		cases[i] = sim.Case{Start: make([]float64, len(pol.States)), Params: make([]float64, len(p.Model.Params))}
		p.SampleStart(cases[i].Start, rng)
		p.SampleParams(cases[i].Params, rng)
		if i >= testRuns {
			addPush(&cases[i], s, rng)
		}
	}
	outcomes, err := sim.Trials(ctx, pol, &p, cases)
	if err != nil {
		return nil, err
	}
	pol.Test, pol.Region = summarise(outcomes[:testRuns], p.Goal.Success), trainedRegion(s, outcomes)
	return diagnose(ctx, s, pol, cases[:testRuns], outcomes[:testRuns])
}

func summarise(outcomes []sim.Outcome, required float64) policy.Test {
	t := policy.Test{Status: policy.Failed, Runs: len(outcomes)}
	var costs, distances []float64
	for _, o := range outcomes {
		if o.Success {
			t.Successes++
		}
		if !math.IsInf(o.Cost, 0) {
			costs = append(costs, o.Cost)
		}
		distances = append(distances, o.Distance)
	}
	if float64(t.Successes)/float64(t.Runs) >= required {
		t.Status = policy.Passed
	}
	if t.MeanCost = math.Inf(1); costs != nil {
		t.MeanCost = stat.Mean(costs, nil)
	}
	slices.Sort(distances)
	t.MedianDistance = stat.Quantile(0.5, stat.Empirical, distances, nil)
	t.P95Distance = stat.Quantile(0.95, stat.Empirical, distances, nil)
	t.MaxDistance = distances[len(distances)-1]
	return t
}

// addPush knocks one state by up to its scale during the first half of the run, and allows time to recover.
func addPush(c *sim.Case, s *learn.Study, rng *rand.Rand) {
	push := sim.Push{Time: rng.Float64() * s.Goal.Horizon / 2, Delta: make([]float64, len(c.Start))}
	i := s.Matters[rng.IntN(len(s.Matters))]
	push.Delta[i] = s.StateScale[i] * (2*rng.Float64() - 1)
	c.Pushes, c.Duration = []sim.Push{push}, push.Time+s.Goal.Horizon
}

// trainedRegion is the envelope of the runs that ended well, with a margin.
// Angles, and states that the dynamics do not depend on, have no bounds.
func trainedRegion(s *learn.Study, outcomes []sim.Outcome) policy.Region {
	const margin = 0.25 // of the envelope's width, on each side
	region := policy.Region{Low: slices.Clone(s.RestState), High: slices.Clone(s.RestState)}
	for k, o := range outcomes {
		if o.Success || k >= testRuns && !math.IsInf(o.Settled, 1) {
			for i := range o.Low {
				region.Low[i], region.High[i] = min(region.Low[i], o.Low[i]), max(region.High[i], o.High[i])
			}
		}
	}
	for i, x := range s.Model.X {
		room := margin * max(region.High[i]-region.Low[i], s.StateScale[i])
		if s.Model.Angles[i] || !slices.ContainsFunc(s.Model.F, func(f *expr.Expr) bool { return f.DependsOn(x) }) {
			room = math.Inf(1)
		}
		region.Low[i] -= room
		region.High[i] += room
	}
	return region
}
