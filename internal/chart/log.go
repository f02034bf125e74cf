package chart

import (
	"fmt"
	"slices"

	"github.com/ebbctl/ebbctl/internal/table"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

const maxPanels = 42

// Log returns a panel for each column of a run's log against its first, which is
// time. The problem, if there is one, adds units and limits.
func Log(log *table.Table, p *problem.Problem) (*Figure, error) {
	names := log.Columns[1:]
	if len(names) == 0 || len(names) > maxPanels {
		return nil, fmt.Errorf("%s has %d columns of numbers beside t; choose 1 to %d with --columns", log.Name, len(names), maxPanels)
	}
	t := log.Column(log.Columns[0])
	for i := 1; i < len(t); i++ {
		if !(t[i] >= t[i-1]) {
			return nil, log.Errorf(i, "time runs backward, from %g to %g", t[i-1], t[i])
		}
	}
	f := &Figure{}
	for _, name := range names {
		y := log.Column(name)
		if name == loop.LateColumn && len(names) > 1 && slices.Max(y) == 0 {
			continue // simulated time is never late
		}
		panel := Panel{XLabel: "t [s]", YLabel: name, Series: []Series{{X: t, Y: y}}}
		if p != nil {
			panel.Annotate(p, name)
		}
		f.Panels = append(f.Panels, panel)
	}
	return f, nil
}

// Annotate gives the panel of a state or an input its unit and its limits.
func (panel *Panel) Annotate(p *problem.Problem, name string) {
	if unit := p.Model.Units[name]; unit != "" {
		panel.YLabel += " [" + unit + "]"
	}
	if i := slices.Index(slices.Concat(p.Model.States, p.Model.Inputs), name); i >= 0 {
		limit := slices.Concat(p.StateLimits, p.InputLimits)[i]
		panel.Levels = []float64{limit.Low, limit.High}
	}
	if slices.Contains(p.Model.Inputs, name) {
		panel.Series[0].Color = Palette[1]
	}
}
