package quality

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbctl/ebbctl/internal/table"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer"
)

// forSeeds trains the problem with defaults once for each seed, and lets report measure the policy.
func forSeeds(b *testing.B, file string, seeds uint64, report func(b *testing.B, p *problem.Problem, pol *policy.Policy)) {
	for seed := uint64(1); seed <= seeds; seed++ {
		b.Run(fmt.Sprintf("%s/seed=%d", strings.TrimSuffix(filepath.Base(file), ".toml"), seed), func(b *testing.B) {
			p, err := problem.Load(file)
			if err != nil {
				b.Fatal(err)
			}
			p.Train.Seed = seed
			var result *trainer.Result
			for b.Loop() {
				if result, err = trainer.Train(b.Context(), p, trainer.Settings{}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(result.Elapsed.Seconds(), "s")
			report(b, p, result.Policy)
		})
	}
}

// BenchmarkExtremals trains the problems whose optimal costs are known.
func BenchmarkExtremals(b *testing.B) {
	for _, name := range []string{"pendulum", "vanderpol", "unicycle", "cartpole", "balancer", "pvtol", "quadrotor", "unicycle-sphere"} {
		forSeeds(b, "../../examples/problems/"+name+".toml", 3, func(b *testing.B, p *problem.Problem, pol *policy.Policy) {
			reportFresh(b, p, pol)
			reportOverOptimum(b, p, pol)
		})
	}
}

// BenchmarkRobustCartPole trains the cart-pole under uncertainty and delay, and on a short track.
func BenchmarkRobustCartPole(b *testing.B) {
	for _, name := range []string{"cartpole-uncertain", "cartpole-track"} {
		forSeeds(b, "testdata/"+name+".toml", 3, reportFresh)
	}
}

// BenchmarkTextbook trains plants of many kinds and scales, none of which has any setting.
func BenchmarkTextbook(b *testing.B) {
	files, _ := filepath.Glob("../plants/*.toml")
	for _, file := range files {
		forSeeds(b, file, 1, reportFresh)
	}
}

// reportFresh measures 1,000 runs whose starts and parameters neither training nor its test has seen.
func reportFresh(b *testing.B, p *problem.Problem, pol *policy.Policy) {
	const runs = 1000
	rng, cases := rand.New(rand.NewPCG(p.Train.Seed, 0x6672657368)), make([]sim.Case, runs)
	for i := range cases {
		cases[i] = sim.Case{Start: make([]float64, len(pol.States)), Params: make([]float64, len(p.Model.Params))}
		p.SampleStart(cases[i].Start, rng)
		p.SampleParams(cases[i].Params, rng)
	}
	outcomes, err := sim.Trials(b.Context(), pol, p, cases)
	if err != nil {
		b.Fatal(err)
	}
	successes, distances := 0.0, make([]float64, runs)
	for i, o := range outcomes {
		if distances[i] = o.Distance; o.Success {
			successes++
		}
	}
	slices.Sort(distances)
	b.ReportMetric(100*successes/runs, "%success")
	b.ReportMetric(distances[runs*95/100], "p95-distance")
	b.ReportMetric(float64(len(pol.Law.Net.Params)), "weights")
}

// reportOverOptimum compares costs with those of reference starts, if the data folder is beside the checkout.
func reportOverOptimum(b *testing.B, p *problem.Problem, pol *policy.Policy) {
	file, column := "optimal-"+p.Name+".csv", "cost"
	if p.Name == "vanderpol" {
		file, column = "qrnet_vdp_optimal.csv", "V"
	}
	file = filepath.Join("../../../shared/data", file)
	if _, err := os.Stat(file); err != nil {
		return
	}
	reference, err := table.Load(file, table.Want{Required: append(slices.Clone(pol.States), column)})
	if err != nil {
		b.Fatal(err)
	}
	var cases []sim.Case
	var optimum, cost float64
	for _, row := range reference.Rows {
		cases, optimum = append(cases, sim.Case{Start: row[:len(pol.States)]}), optimum+row[len(pol.States)]
	}
	outcomes, err := sim.Trials(b.Context(), pol, p, cases)
	if err != nil {
		b.Fatal(err)
	}
	for _, o := range outcomes {
		cost += o.Cost
	}
	b.ReportMetric(cost/optimum, "cost/optimum")
}
