package supervise

import (
	"time"

	"github.com/ebbctl/ebbctl/runtime/loop"
)

// Timing is what a loop has achieved.
type Timing struct {
	Ticks        int64       `json:"ticks"`
	Missed       int64       `json:"missed"`
	Allocs       uint64      `json:"allocs"` // known once the run has ended
	Seconds      float64     `json:"seconds"`
	Rate         float64     `json:"rate"`
	AchievedRate float64     `json:"achieved_rate"`
	Late         Percentiles `json:"late_us"`
	Histogram    []Bar       `json:"late_histogram"`
}

func timingOf(s *loop.Stats, rate float64) Timing {
	t := Timing{
		Ticks: s.Ticks, Missed: s.Missed, Allocs: s.Allocs, Seconds: s.Elapsed.Seconds(), Rate: rate,
		Late: Summarize(&s.Late, time.Microsecond), Histogram: bars(&s.Late),
	}
	if s.Elapsed > 0 {
		t.AchievedRate = min(s.Rate(), rate) // a run in progress has not counted its last period yet
	}
	return t
}

// Percentiles sum up a histogram.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

// Summarize returns the percentiles of h, in the given unit.
func Summarize(h *loop.Histogram, unit time.Duration) Percentiles {
	at := func(q float64) float64 { return float64(h.Quantile(q)) / float64(unit) }
	return Percentiles{at(0.5), at(0.99), at(1)}
}

// Bar counts the wake-ups that were less late than Below, and not in an earlier bar.
type Bar struct {
	Below int64 `json:"below_us"`
	Count int64 `json:"count"`
}

// bars groups lateness by 1, 2, 5, 10, … µs, and leaves out the empty groups.
func bars(h *loop.Histogram) []Bar {
	list, counted := []Bar{}, int64(0)
	for decade := time.Microsecond; counted < h.Count; decade *= 10 {
		for _, edge := range []time.Duration{decade, 2 * decade, 5 * decade} {
			if below := h.Below(edge); below > counted {
				list, counted = append(list, Bar{edge.Microseconds(), below - counted}), below
			}
		}
	}
	return list
}
