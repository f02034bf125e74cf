package verify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/ebbctl/ebbctl/internal/wasserstein"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/exam"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

const confidence = 0.95

// Settling gives the times from which successful runs stayed within tolerance, in seconds.
type Settling struct {
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	Max    float64 `json:"max"`
}

// findSuccess makes the runs that give the verdict, and those that later parts build on.
func (v *verifier) findSuccess(ctx context.Context) (err error) {
	r, count := v.result, defaultRuns
	if v.Goal.Samples != nil {
		count = wasserstein.Runs
	}
	r.Runs = cmp.Or(v.settings.Runs, count)
	pushed := exam.Pushed(v.Study, v.rng)
	// The later parts have their starts however few runs are asked for.
	v.cases = exam.Cases(v.Problem, max(r.Runs, probeRuns), v.rng)
	nominal := varied(v.cases[:probeRuns], func(_ int, c *sim.Case) { c.Params = nil })
	v.cases = v.cases[:r.Runs]
	v.plain = slices.Clone(v.cases)
	exam.DrawGoals(v.Problem, v.policy.Goal, v.cases, v.rng)
	all, err := v.try(ctx, slices.Concat(v.cases, pushed))
	if err != nil {
		return err
	}
	v.outcomes = all[:r.Runs]
	if err := v.judge(ctx, all[r.Runs:]); err != nil {
		return err
	}
	if r.Successes < r.Runs {
		r.Failures, r.Diagnosis = map[sim.Reason]int{}, exam.WhereRunsFail(v.Study, v.cases, v.outcomes)
		for _, o := range v.outcomes {
			if !o.Success {
				r.Failures[o.Reason]++
			}
		}
	}
	v.qualify()

	v.nominal, err = v.record(ctx, nominal, 0)
	for i, run := range v.nominal {
		if run.Success {
			v.probes = append(v.probes, nominal[i])
		}
	}
	return err
}

// judge gives the verdict, and puts it in a copy of the policy.
func (v *verifier) judge(ctx context.Context, pushed []sim.Outcome) (err error) {
	r, test, region := v.result, exam.Summarise(v.Problem, v.outcomes), exam.Region(v.Study, v.outcomes, pushed)
	if v.Goal.Samples != nil {
		if test.W2Ratio, err = exam.W2Ratio(ctx, v.Problem, v.outcomes, v.rng); test.W2Ratio > wasserstein.Limit {
			test.Status = policy.Failed
		}
		if finite(test.W2Ratio) {
			r.W2Ratio = test.W2Ratio
		}
	}
	// A short or failed test must not shrink the region that an earlier one has covered.
	for i, low := range v.policy.Region.Low {
		region.Low[i], region.High[i] = min(region.Low[i], low), max(region.High[i], v.policy.Region.High[i])
	}
	tested := *v.policy
	tested.Test, tested.Region = test, region
	r.Policy, r.Passed, r.Successes = &tested, test.Status == policy.Passed, test.Successes
	r.SuccessRate, r.LowerBound = float64(r.Successes)/float64(r.Runs), lowerBound(r.Successes, r.Runs)
	return err
}

// lowerBound returns the Clopper–Pearson bound: the success rate at which this
// many successes, or more, would have a chance of only 1 − confidence.
func lowerBound(successes, runs int) float64 {
	if successes == 0 {
		return 0
	}
	return distuv.Beta{Alpha: float64(successes), Beta: float64(runs - successes + 1)}.Quantile(1 - confidence)
}

// qualify warns where the verdict says less than it seems to.
func (v *verifier) qualify() {
	r := v.result
	if r.Passed && v.Goal.Samples == nil && r.LowerBound < r.Required {
		v.warnf("The lower bound is under goal.success, so these runs do not show with confidence that the true rate meets it.")
	}
	if v.Goal.Samples != nil && r.Runs < wasserstein.Runs {
		v.warnf("With fewer than %d runs, w2_ratio is less steady and less strict.", wasserstein.Runs)
	}
	if rows := v.Start.Samples; rows != nil {
		v.warnf("The starts are drawn from the %d rows of start.samples, so the result holds for those rows, which training may have seen. "+
			"To test others, name another file in a copy of the problem, and give that with --problem.", len(rows))
	} else if r.Runs > 1 && v.varying() == nil {
		v.warnf("The start is fixed and no parameter is uncertain, so all runs are the same run. Give the start a range.")
	}
	outside := 0
	for _, o := range v.outcomes {
		if o.Success && leaves(v.policy.Region, o) {
			outside++
		}
	}
	if outside > 0 {
		v.warnf("%d of the successful runs left the policy's trained region.", outside)
	}
}

func leaves(region policy.Region, o sim.Outcome) bool {
	for i := range region.Low {
		if o.Low[i] < region.Low[i] || o.High[i] > region.High[i] {
			return true
		}
	}
	return false
}

func (v *verifier) findSettling(context.Context) error {
	var times []float64
	for _, o := range v.outcomes {
		if o.Success {
			times = append(times, o.Settled)
		}
	}
	switch {
	case v.Goal.Samples != nil:
		return errSamples
	case times == nil:
		return errNoSuccess
	}
	v.result.Settling = &Settling{learn.Quantile(0.5, times), learn.Quantile(0.95, times), learn.Quantile(1, times)}
	return nil
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
