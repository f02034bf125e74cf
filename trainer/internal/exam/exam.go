package exam

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

// Cases draws starts, each with its own parameters.
func Cases(p *problem.Problem, count int, rng *rand.Rand) []sim.Case {
	cases := make([]sim.Case, count)
	for i := range cases {
		cases[i] = sim.Case{Start: make([]float64, len(p.Model.States)), Params: make([]float64, len(p.Model.Params))}
		p.SampleStart(cases[i].Start, rng)
		p.SampleParams(cases[i].Params, rng)
	}
	return cases
}

// DrawGoals gives each case a goal from the problem's range, if it has one. The first cases
// take the range's corners. Some begin at rest at another goal, as when the goal is changed.
func DrawGoals(p *problem.Problem, home []float64, cases []sim.Case, rng *rand.Rand) {
	const mostRests = 64
	var rests [][]float64
	for k := 0; k < len(cases) && p.Goal.Range != nil; k++ {
		cases[k].Goal = slices.Clone(home)
		for j, v := range p.SampleSetPoints(rng) {
			span := p.Goal.Range[j]
			if k < 1<<len(p.Goal.Range) {
				v = []float64{span.Low, span.High}[k>>j&1]
			}
			cases[k].Goal[span.State] = v
		}
		if rng.Float64() < learn.AnotherGoal {
			if len(rests) < mostRests {
				x, _, _ := p.At(p.SampleSetPoints(rng)).Rest()
				rests = append(rests, x)
			}
			cases[k].Start = rests[rng.IntN(len(rests))]
		}
	}
}

// Pushed draws the cases that widen a [Region]. Each knocks one state by up to its
// scale during the first half of the run, and allows time to recover.
func Pushed(s *learn.Study, rng *rand.Rand) []sim.Case {
	const count = 96
	cases := Cases(s.Problem, count, rng)
	for k := range cases {
		push := sim.Push{Time: rng.Float64() * s.Goal.Horizon / 2, Delta: make([]float64, len(s.RestState))}
		i := s.Matters[rng.IntN(len(s.Matters))]
		push.Delta[i] = s.StateScale[i] * (2*rng.Float64() - 1)
		cases[k].Pushes, cases[k].Duration = []sim.Push{push}, push.Time+s.Goal.Horizon
	}
	return cases
}

// Summarise gives the verdict on runs from the problem's starts.
func Summarise(p *problem.Problem, outcomes []sim.Outcome) policy.Test {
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
	if float64(t.Successes)/float64(t.Runs) >= p.Goal.Success {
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

// Region is [Swept] with a margin.
func Region(s *learn.Study, plain, pushed []sim.Outcome) policy.Region {
	return Widen(s, Swept(s, plain, pushed))
}

// Swept is the envelope of the runs that ended well.
func Swept(s *learn.Study, plain, pushed []sim.Outcome) policy.Region {
	region := policy.Region{Low: slices.Clone(s.RestState), High: slices.Clone(s.RestState)}
	for k, o := range slices.Concat(plain, pushed) {
		if o.Success || k >= len(plain) && !math.IsInf(o.Settled, 1) {
			for i := range o.Low {
				region.Low[i], region.High[i] = min(region.Low[i], o.Low[i]), max(region.High[i], o.High[i])
			}
		}
	}
	return region
}

// Widen adds a margin to an envelope, in place. Angles, and states that the dynamics are
// known not to depend on, lose their bounds.
func Widen(s *learn.Study, region policy.Region) policy.Region {
	const margin = 0.25 // of the envelope's width, on each side
	for i, x := range s.Model.X {
		room := margin * max(region.High[i]-region.Low[i], s.StateScale[i])
		if s.Model.Angles[i] || s.Model.F != nil && !slices.ContainsFunc(s.Model.F, func(f *expr.Expr) bool { return f.DependsOn(x) }) {
			room = math.Inf(1)
		}
		region.Low[i] -= room
		region.High[i] += room
	}
	return region
}
