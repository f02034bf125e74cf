package scenario

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ebbctl/ebbctl/internal/config"
	"github.com/ebbctl/ebbctl/plant/problem"
)

// sweep is the runs of a scenario: each start, with each value of each axis, with each seed.
type sweep struct {
	starts    [][]draw // nil draws from the problem's start
	params    []draw
	uncertain bool
	axes      []axis
	seeds     []uint64
}

// draw gives an entry of a vector a uniform value.
type draw struct {
	index int
	problem.Interval
}

type axis struct {
	param  int
	values []float64
}

// trial is one run's conditions.
type trial struct {
	name          string
	seed          uint64
	start, params []float64
}

func (s *Scenario) readSweep(root *config.Value) {
	w, model := &s.runs, s.Problem.Model
	start := root.Get("start")
	for _, v := range oneOrMore(start) {
		w.starts = append(w.starts, readDraws(v, "state", model.States))
	}
	w.params, w.uncertain = readDraws(root.Get("params"), "param", model.ParamNames()), root.Get("uncertain").Bool()
	if w.uncertain && !slices.ContainsFunc(s.Problem.Uncertainty, func(share float64) bool { return share > 0 }) {
		root.Get("uncertain").Failf("the problem has no [uncertainty] to draw from")
	}
	for _, entry := range root.Get("sweep").Entries() {
		a := axis{param: entry.KeyIndex("param", model.ParamNames())}
		for _, v := range oneOrMore(entry) {
			a.values = append(a.values, v.Number())
		}
		if root.Get("params").Get(entry.Key).Exists() {
			entry.Failf("is in params too; keep one of them")
		}
		w.axes = append(w.axes, a)
	}
	w.readSeeds(root.Get("seeds"))
	if w.count() > maxRuns {
		root.Get("seeds").Failf("starts, sweep and seeds come to more than %d runs", maxRuns)
	}
	if !s.local() {
		s.refuseSetUp(root)
	}
}

// refuseSetUp refuses what only a plant in this process could obey.
func (s *Scenario) refuseSetUp(root *config.Value) {
	for _, key := range []string{"params", "uncertain", "sweep"} {
		if root.Get(key).Exists() {
			root.Get(key).Failf("%s cannot change the plant", s.place())
		}
	}
	if start := root.Get("start"); start.Exists() && s.rig == nil {
		start.Failf("%s cannot place the plant; set its start at the other end", s.place())
	}
	for _, draws := range s.runs.starts {
		if slices.ContainsFunc(draws, func(d draw) bool { return d.Low != d.High }) {
			root.Get("start").Failf("in %s it tells the filter where the robot stands, so it cannot be a range", s.place())
		}
	}
}

func (w *sweep) readSeeds(v *config.Value) {
	if v.IsList() {
		for _, seed := range oneOrMore(v) {
			w.seeds = append(w.seeds, uint64(seed.Int(0, math.MaxInt64)))
		}
		return
	}
	for i := range max(v.Int(1, maxRuns), 1) {
		w.seeds = append(w.seeds, uint64(i+1))
	}
}

// oneOrMore returns the items of a list, or else the value itself if it exists.
func oneOrMore(v *config.Value) []*config.Value {
	switch {
	case !v.Exists():
		return nil
	case !v.IsList():
		return []*config.Value{v}
	case len(v.List()) == 0:
		v.Failf("the list is empty")
	}
	return v.List()
}

func readDraws(table *config.Value, kind string, names []string) (draws []draw) {
	for _, v := range table.Entries() {
		d := draw{index: v.KeyIndex(kind, names)}
		if v.IsList() {
			d.Low, d.High = v.Interval()
		} else {
			d.Low = v.Number()
			d.High = d.Low
		}
		if math.IsInf(d.High-d.Low, 0) {
			v.Failf("a range to draw from must be finite")
		}
		draws = append(draws, d)
	}
	return draws
}

// count returns the number of runs, or a number above maxRuns.
func (w *sweep) count() int {
	n := float64(max(len(w.starts), 1)) * float64(len(w.seeds))
	for _, a := range w.axes {
		n *= float64(len(a.values))
	}
	return int(min(n, maxRuns+1))
}

// trial returns run i. What it draws depends only on its seed, so a run can be repeated alone.
func (s *Scenario) trial(i int) trial {
	w, p := &s.runs, s.Problem
	next := func(choices int) (choice int) {
		choice, i = i%choices, i/choices
		return choice
	}
	t := trial{seed: w.seeds[next(len(w.seeds))], start: make([]float64, len(s.home)), params: p.Model.Values()}
	name := []string{fmt.Sprintf("seed %d", t.seed)}

	rng := rand.New(rand.NewPCG(t.seed, 3))
	copy(t.params, s.emulation.Params)
	if w.uncertain {
		p.SampleParams(t.params, rng)
	}
	p.Model.Impose(t.params, func(values []float64) {
		apply(values, w.params, rng)
		for _, a := range slices.Backward(w.axes) {
			values[a.param] = a.values[next(len(a.values))]
			name = append(name, fmt.Sprintf("%s = %g", p.Model.Params[a.param].Name, values[a.param]))
		}
	})

	rng = rand.New(rand.NewPCG(t.seed, 0)) // as for ebbctl sim --seed
	switch {
	case w.starts != nil:
		copy(t.start, s.home)
		if apply(t.start, w.starts[i], rng); len(w.starts) > 1 {
			name = append(name, fmt.Sprintf("start %d", i+1))
		}
	case s.local():
		p.SampleStart(t.start, rng)
	}
	slices.Reverse(name)
	t.name = strings.Join(name, ", ")
	return t
}

func apply(dst []float64, draws []draw, rng *rand.Rand) {
	for _, d := range draws {
		dst[d.index] = d.Low + (d.High-d.Low)*rng.Float64()
	}
}
