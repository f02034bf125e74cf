package trainer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/ebbctl/ebbctl/internal/wasserstein"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/exam"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

// distributionRuns is the size of the test for a goal of samples.
const distributionRuns = 4000

// testDistribution adds the verdict on a goal of samples to a test. If that is a failure, it says what differs.
func testDistribution(ctx context.Context, s *learn.Study, t *policy.Test, outcomes []sim.Outcome, rng *rand.Rand) (diagnosis []string, err error) {
	if t.W2Ratio, err = exam.W2Ratio(ctx, s.Problem, outcomes, rng); err != nil || t.W2Ratio <= wasserstein.Limit {
		return nil, err
	}
	t.Status = policy.Failed
	say := func(format string, args ...any) { diagnosis = append(diagnosis, fmt.Sprintf(format, args...)) }
	say("The runs do not end distributed as the goal's samples: w2_ratio is %.3g, and at most %g is allowed.", t.W2Ratio, wasserstein.Limit)
	if reached := exam.Reached(s.Problem, outcomes); len(reached) > 1 {
		for k, name := range s.Goal.Names {
			if i := slices.Index(s.Model.States, name); i >= 0 && s.Model.Angles[i] {
				continue // its mean depends on where the circle is cut
			}
			mean, std := stat.MeanStdDev(exam.Column(reached, k), nil)
			goalMean, goalStd := stat.MeanStdDev(exam.Column(s.Goal.Samples, k), nil)
			say("%s ends with mean %.3g and standard deviation %.3g, against %.3g and %.3g in the goal.", name, mean, std, goalMean, goalStd)
		}
	}
	const caveat = "A feedback law takes each start to one place"
	starts := slices.CompactFunc(slices.SortedFunc(slices.Values(s.Start.Samples), slices.Compare), slices.Equal)
	varied := slices.DeleteFunc(slices.Clone(s.Matters), func(i int) bool { return !s.StartVaries(i) })
	switch {
	case starts != nil && len(starts) < min(1000, len(s.Goal.Samples)/2):
		say("%s, and start.samples has only %d different ones. Give more, or use start.state.", caveat, len(starts))
	case len(varied) < s.GoalDimensions():
		say("%s, and the starts vary in %d states while the goal varies in %d. Give more of the start's states a spread.", caveat, len(varied), s.GoalDimensions())
	case s.Uncertain():
		say("Uncertain parameters scatter the runs. The method feedback, where it fits, corrects for them best.")
	}
	return diagnosis, nil
}
