package loop

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// The names of the faults that [Watch] adds.
const (
	Region  = "region"
	Overrun = "overrun"
)

// Thresholds adjust [Watch]. Zero means the default.
type Thresholds struct {
	// Overrun is the ticks that may be missed, on average, for each that runs; 0.3 by default.
	Overrun float64
	// A robot is held still once no state has moved by more than Still (0.1) of its
	// scale for StillTime (0.5) seconds. It may be as far outside the start region.
	Still, StillTime float64
}

// Watch adds to c what real outputs need: the guards [Region] and [Overrun], and the
// means for [Tick.Ready]. The problem, the controller and the thresholds must be set.
func Watch(c *Config) {
	region, rate := regionOf(c.Controller), c.Controller.Rate()
	c.Guards = append(slices.Clip(c.Guards), region, &overrun{most: cmp.Or(c.Thresholds.Overrun, 0.3), rate: rate, memory: max(0.3*rate, 10)})
	c.stillness = newStillness(c.Problem, c.Thresholds)
}

func regionOf(c *control.Controller) *Bounds {
	pol := c.Policy()
	region := &Bounds{Name: Region, States: pol.States, shownBy: c}
	for i, low := range pol.Region.Low {
		region.Limits = append(region.Limits, problem.Interval{Low: low, High: pol.Region.High[i]})
	}
	return region
}

// overrun keeps a fading mean of the ticks missed before each tick that runs.
type overrun struct {
	most, rate float64
	memory     float64 // in ticks
	mean, last float64
}

// Check implements [Guard].
func (o *overrun) Check(f *Frame) error {
	if f.T-f.Dt-o.last > 0.5/o.rate || f.T < o.last { // it has been disarmed since
		o.mean = 0
	}
	// It takes at least three overruns: one long stall is for a watchdog to find, while it lasts.
	missed := max(math.Round(f.Dt*o.rate)-1, 0)
	o.mean, o.last = o.mean*(1-1/o.memory)+min(missed/o.memory, 0.45*o.most), f.T
	if o.mean > o.most {
		return Faultf(Overrun, "ticks keep being missed: the loop cannot hold %g Hz", o.rate)
	}
	return nil
}

// stillness times how long the state has stayed near where it was. A nil one does nothing.
type stillness struct {
	start          Bounds
	angles         []bool
	anchor, band   []float64
	lasted, needed float64
}

func newStillness(p *problem.Problem, t Thresholds) *stillness {
	s := &stillness{
		start: Bounds{Name: NotAtStart, States: p.Model.States, Limits: p.StartBox()}, angles: p.Model.Angles,
		anchor: make([]float64, len(p.Model.States)), band: p.Scales().State, needed: cmp.Or(t.StillTime, 0.5),
	}
	for i := range s.band {
		s.band[i] *= cmp.Or(t.Still, 0.1)
		s.start.Limits[i].Low -= s.band[i]
		s.start.Limits[i].High += s.band[i]
	}
	return s
}

func (s *stillness) observe(f *Frame) {
	if s == nil {
		return
	}
	s.lasted += f.Dt
	for i, x := range f.X {
		if !(math.Abs(x-s.anchor[i]) <= s.band[i]) {
			copy(s.anchor, f.X)
			s.lasted = 0
		}
	}
}

func (s *stillness) reset() {
	if s != nil {
		s.lasted = 0
	}
}

// wrap takes each angle to the turn that is nearest to the start region.
func (s *stillness) wrap(x []float64) {
	for i, limit := range s.start.Limits {
		if centre := (limit.Low + limit.High) / 2; s.angles[i] {
			x[i] = centre + math.Remainder(x[i]-centre, 2*math.Pi)
		}
	}
}
