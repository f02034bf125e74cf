package pmp

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/nn"
	"github.com/ebbctl/ebbctl/internal/parallel"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
	"github.com/ebbctl/ebbctl/trainer/internal/ocp"
)

// lesson is what a time-free or a timed design asks to be learned.
type lesson struct {
	form    learn.Form
	course  learn.Course // without its step
	arrived *expr.Expr   // positive where a run is as near to the goal as a path's end; nil for a timed law
	floor   float64      // a cost too small to matter
}

// teacher alternates between placing paths and fitting the law to them.
type teacher struct {
	*planner
	lesson
	student  *learn.Student
	labeller *ocp.Labeller
	// judge runs close to the real rate. scout runs in planning steps, so that its traces are guesses.
	judge, scout *learn.Loop
	exam         []learn.Case // never trained on
}

// teach learns the lesson, and returns the law.
func teach(ctx context.Context, p *planner, l lesson) (policy.Law, error) {
	s := p.session
	t := &teacher{planner: p, lesson: l, exam: s.Cases(2048)}
	spread := ocp.Spread{State: p.peaks(), Cost: 0.02, Floor: l.floor, Lead: 0.5 * (1 - p.Period()/p.h)}
	for i := range spread.State {
		spread.State[i] *= 0.15
	}
	t.labeller = ocp.NewLabeller(p.solver.Task(), spread)

	if err := t.extend(ctx, p.fresh(512)); err != nil {
		return policy.Law{}, err
	}
	samples, err := t.label(ctx)
	if err != nil {
		return policy.Law{}, err
	}
	hidden := slices.Repeat([]int{32}, 3)
	if t.student, err = s.NewStudent(l.form, hidden, samples...); err != nil {
		return policy.Law{}, err
	}
	t.judge, t.scout = t.loop(t.ticksOf(4), false, l.course.Safe), t.loop(p.h, true, l.arrived)
	rounds := 3
	for round := range rounds {
		s.Progress(fmt.Sprint("round ", round+1), 0.1+0.6*float64(round)/float64(rounds))
		if round > 0 {
			if err := t.revise(ctx, 512); err != nil {
				return policy.Law{}, err
			}
		}
		if samples, err = t.label(ctx); err != nil {
			return policy.Law{}, err
		}
		data := t.student.Encode(samples...)
		s.Tracef("encoded")
		loss, err := t.student.Fit(ctx, data, nn.FitSettings{Steps: 8000, Rate: 0.01, Huber: 0.1})
		if err != nil {
			return policy.Law{}, err
		}
		s.Tracef("round %d: %d paths, %d samples, loss %.3g", round+1, len(samples), len(data.Weight), loss)
		if _, err = t.examine(ctx); err != nil {
			return policy.Law{}, err
		}
	}
	err = t.loop(t.ticksOf(2), true, l.arrived).Polish(ctx, learn.Polish{
		Steps: 400, Rate: 3e-4, Floor: l.floor, Draw: s.Cases, Every: 100,
		Check: func(float64) (float64, bool, error) {
			score, err := t.examine(ctx)
			return score.Value(), false, err
		},
	})
	if err != nil {
		return policy.Law{}, err
	}
	return t.student.Law()
}

// ticksOf returns a step that is about the given fraction of a planning step, and at least a tick.
func (t *teacher) ticksOf(parts int) float64 {
	return t.h / float64(min(parts, max(1, t.ticks)))
}

func (t *teacher) loop(step float64, smooth bool, safe *expr.Expr) *learn.Loop {
	course := t.course
	course.Step, course.Smooth, course.Safe = step, smooth, safe
	return t.student.NewLoop(course)
}

// examine scores the law on starts that it is never trained on.
func (t *teacher) examine(ctx context.Context) (learn.Score, error) {
	runs, err := t.judge.Run(ctx, t.exam, false)
	if err != nil {
		return learn.Score{}, err
	}
	score := learn.ScoreOf(runs)
	t.session.Tracef("%d of %d runs fail, mean cost %.5g, miss %.3g", score.Failures, score.Runs, score.Cost, score.Miss)
	return score, nil
}

// extend solves new plans from the guesses that they have, and from known paths.
func (t *teacher) extend(ctx context.Context, plans []*plan) error {
	needy := plans
	if t.oneBasin {
		needy = slices.DeleteFunc(slices.Clone(plans), func(p *plan) bool { return p.guesses != nil })
	}
	if err := t.suggest(ctx, needy, t.solved(), !t.oneBasin); err != nil {
		return err
	}
	t.session.Tracef("suggested")
	gains, err := t.solve(ctx, plans, t.lastWeights(3))
	t.session.Tracef("%d of %d new starts solved", gains, len(plans))
	t.plans = append(t.plans, plans...)
	return err
}

// revise places more paths: at starts from which the law fails, at states that
// it visits from there, and at fresh starts. The law's own run is one guess for each.
func (t *teacher) revise(ctx context.Context, count int) error {
	s := t.session
	cases := s.Cases(4 * count)
	runs, err := t.judge.Run(ctx, cases, false)
	if err != nil {
		return err
	}
	var chosen []learn.Case
	for i, run := range runs {
		if run.Verdict != learn.Succeeded && len(chosen) < count/4 {
			chosen = append(chosen, cases[i])
		}
	}
	failures := len(chosen)
	if runs, err = t.scout.Run(ctx, append(chosen, s.Cases(count-2*failures)...), true); err != nil {
		return err
	}
	var plans []*plan
	for i, run := range runs {
		guess := t.guess(run.Trace, t.h)
		from := []int{0}
		switch steps := guess.U.Len(); {
		case t.timed:
		case i < failures:
			from = append(from, s.Rand.IntN(steps/2+1))
		case i%2 == 0:
			from = []int{s.Rand.IntN(steps/2 + 1)}
		}
		for _, k := range from {
			p := &plan{start: guess.X.Row(k)}
			if guess.Rough = true; run.Verdict != learn.Lost && (t.timed || run.Verdict == learn.Succeeded) && (!t.timed || guess.U.Len() == t.solver.Task().Steps) {
				p.guesses = []ocp.Guess{guess.From(k)}
			}
			plans = append(plans, p)
		}
	}
	return t.extend(ctx, plans)
}

// label returns the samples of every path, making those that are missing.
func (t *teacher) label(ctx context.Context) ([]*learn.Samples, error) {
	perPath := 1.0
	rng, n := t.session.Fork(), len(t.x)
	workers := parallel.NewScratch(t.labeller.NewWorker)
	err := parallel.For(ctx, len(t.plans), func(worker, i int) {
		p := t.plans[i]
		if p.path == nil || p.samples != nil {
			return
		}
		p.samples = new(learn.Samples)
		previous := slices.Clone(t.RestInput)
		count := int(perPath * math.Min(math.Max(float64(p.path.U.Len()), 48), 128) * 1.5)
		workers.Of(worker).Label(p.path, count, rng(i), func(k int, z, action []float64) {
			for r, j := range t.ramped {
				previous[j] = z[n+r]
			}
			p.samples.Add(t.Delay+float64(k)*t.h+(t.h-t.Period())/2, z[:n], previous, action, 1)
		})
	})
	var samples []*learn.Samples
	for _, p := range t.plans {
		if p.samples != nil {
			samples = append(samples, p.samples)
		}
	}
	return samples, err
}
