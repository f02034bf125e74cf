package nn

import (
	"fmt"
	"strings"
	"testing"
)

func benchmarkName(widths []int, act Activation) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(widths), "[]"), " ", "-") + "/" + act.String()
}

// BenchmarkEvaluator makes each call wait for the one before. The inputs vary, because the time of a rectified net
// depends on which units are zero.
func BenchmarkEvaluator(b *testing.B) {
	for _, widths := range [][]int{
		{5, 16, 16, 2}, {5, 32, 32, 2}, {5, 48, 48, 2}, {5, 64, 64, 2}, {5, 64, 64, 64, 2}, {5, 128, 128, 2}, {5, 256, 256, 2},
	} {
		for _, act := range activations {
			b.Run(benchmarkName(widths, act), func(b *testing.B) {
				e := randomNet(widths, act).NewEvaluator()
				inputs := normal(seeded(1), 256+len(e.In), 1)
				var step uint8
				for b.Loop() {
					step++
					for i := range e.In {
						e.In[i] = inputs[int(step)+i]
					}
					e.In[0] += e.Out[0] / 1024
					e.Run()
				}
			})
		}
	}
}

func BenchmarkFit(b *testing.B) {
	const rows, batch = 100_000, 256
	for _, widths := range [][]int{{3, 16, 16, 1}, {5, 32, 32, 1}, {5, 64, 64, 2}, {5, 64, 64, 64, 2}, {30, 128, 128, 4}} {
		d := Data{In: normal(seeded(1), rows*widths[0], 1), Out: normal(seeded(2), rows*widths[len(widths)-1], 1)}
		for _, act := range activations {
			for _, workers := range []int{1, 2} {
				b.Run(fmt.Sprintf("%s/workers=%d", benchmarkName(widths, act), workers), func(b *testing.B) {
					result, err := Fit(b.Context(), randomNet(widths, act), d, FitSettings{Steps: b.N, Batch: batch, Workers: workers})
					if err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(float64(result.Samples)/result.Elapsed.Seconds()/1e6, "Msamples/s")
				})
			}
		}
	}
}
