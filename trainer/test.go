package trainer

import (
	"context"
	"math/rand/v2"

	"github.com/ebbctl/ebbctl/internal/embedded"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/exam"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

const testRuns = 1000

// test runs the policy from fresh starts, each with its own parameters, and
// stores the result and the trained region in it. It returns why runs failed.
func test(ctx context.Context, s *learn.Study, pol *policy.Policy) (diagnosis []string, err error) {
	p := *s.Problem
	if pol.Cost != "" {
		if p.Cost.Running, err = p.Model.Parse(pol.Cost); err != nil {
			return nil, err
		}
	}
	rng := rand.New(rand.NewPCG(p.Train.Seed, testStream))
	runs := testRuns
	if p.Goal.Samples != nil {
		runs = distributionRuns
	}
	cases := exam.Cases(&p, runs, rng)
	exam.DrawGoals(&p, pol.Goal, cases, rng)
	all, err := sim.Trials(ctx, pol, &p, append(cases, exam.Pushed(s, rng)...))
	if err != nil {
		return nil, err
	}
	outcomes, pushed := all[:runs], all[runs:]
	pol.Test, pol.Region = exam.Summarise(&p, outcomes), exam.Region(s, outcomes, pushed)
	pol.Moves = embedded.Moves(s.Problem, s.RestState, exam.Swept(s, outcomes, nil))
	if diagnosis, err = diagnose(ctx, s, pol, cases, outcomes); err != nil || p.Goal.Samples == nil {
		return diagnosis, err
	}
	more, err := testDistribution(ctx, s, &pol.Test, outcomes, rng)
	return append(diagnosis, more...), err
}
