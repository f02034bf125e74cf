package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

// runReport is the result of ebbrun run.
type runReport struct {
	Ticks        int64                 `json:"ticks"`
	Missed       int64                 `json:"missed"`
	Allocs       uint64                `json:"allocs"`
	Seconds      float64               `json:"seconds"`
	Rate         float64               `json:"rate"`
	AchievedRate float64               `json:"achieved_rate"`
	Late         percentiles           `json:"late_us"`
	Histogram    []bar                 `json:"late_histogram"`
	Dropped      int64                 `json:"dropped_rows"`
	Final        map[string]cli.Number `json:"final"`
	Fault        string                `json:"fault,omitempty"`

	final string
}

func newRunReport(s *loop.Stats, rate float64, states []string, x []float64) *runReport {
	return &runReport{
		Ticks: s.Ticks, Missed: s.Missed, Allocs: s.Allocs, Seconds: s.Elapsed.Seconds(), Rate: rate, AchievedRate: s.Rate(),
		Late: summarize(&s.Late, time.Microsecond), Histogram: bars(&s.Late),
		Final: cli.Named(states, x), final: cli.Pairs(states, x),
	}
}

func (r *runReport) text(w io.Writer) {
	fmt.Fprintf(w, "ticks\t%d in %.3f s, %d missed\n", r.Ticks, r.Seconds, r.Missed)
	fmt.Fprintf(w, "rate\t%.1f Hz of %g Hz\nallocations\t%d\nlast state\t%s\n", r.AchievedRate, r.Rate, r.Allocs, r.final)
	if r.Dropped > 0 {
		fmt.Fprintf(w, "log\t%d rows dropped\n", r.Dropped)
	}
	fmt.Fprintf(w, "lateness\t%s\n", r.Late.text("µs"))
	for _, b := range r.Histogram {
		const longest = 40
		fmt.Fprintf(w, "  < %v\t%s %d\n", time.Duration(b.Below)*time.Microsecond, strings.Repeat("#", int(longest*b.Count/max(1, r.Ticks))), b.Count)
	}
}

type percentiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

func summarize(h *loop.Histogram, unit time.Duration) percentiles {
	at := func(q float64) float64 { return float64(h.Quantile(q)) / float64(unit) }
	return percentiles{at(0.5), at(0.99), at(1)}
}

func (p percentiles) text(unit string) string {
	return fmt.Sprintf("median %.1f %s, 99th percentile %.1f %[2]s, largest %.1[4]f %[2]s", p.P50, unit, p.P99, p.Max)
}

// bar counts the wake-ups that were less late than Below, and not in an earlier bar.
type bar struct {
	Below int64 `json:"below_us"`
	Count int64 `json:"count"`
}

// bars groups lateness by 1, 2, 5, 10, … µs, and leaves out the empty groups.
func bars(h *loop.Histogram) []bar {
	list, counted := []bar{}, int64(0)
	for decade := time.Microsecond; counted < h.Count; decade *= 10 {
		for _, edge := range []time.Duration{decade, 2 * decade, 5 * decade} {
			if below := h.Below(edge); below > counted {
				list, counted = append(list, bar{edge.Microseconds(), below - counted}), below
			}
		}
	}
	return list
}
