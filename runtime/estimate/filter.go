package estimate

import (
	"fmt"
	"math"

	"github.com/ebbctl/ebbctl/runtime/loop"
)

const (
	// searchTicks is how long a new filter keeps its doubts, so that its updates act
	// as Newton steps towards a robot that lies far from the goal.
	searchTicks = 10
	// longestGap is the most ticks that are predicted one by one.
	longestGap = 16
	// longestPast is the most ticks that the delay and a sensor's lag may span.
	longestPast = 20_000
)

// Filter is a [loop.Reckoner], a [loop.Guard] and a [loop.Interlock]. A measurement
// counts as new when its Time changes; before the first, Time must be -Inf.
//
// It serves one goroutine. No method allocates or blocks, except to report a fault.
type Filter struct {
	model           *model
	armed, disarmed mode
	*gaussian
	gyros   *gyros
	witness *witness

	past     []moment // a ring, in which past[newest] is the period that has just ended
	newest   int
	period   float64
	ticks    int
	channels []channelState

	before []float64 // z before this tick's updates
}

// moment is one period of the loop.
type moment struct {
	command []float64 // given at its start
	step    []float64 // the predicted change in z
}

type channelState struct {
	time     float64 // of the last reading
	anchored bool    // its count or turn has been tied to the state
	turns    float64 // what that adds to an angle sensor's reading
}

// New returns the filter for a plant and its sensors, or an error that names the
// states which they do not reveal.
func New(s Sensing, settings Settings) (*Filter, error) {
	m, err := newModel(s, settings)
	if err != nil {
		return nil, err
	}
	var lag float64
	for _, c := range s.Channels {
		if lag = max(lag, c.Lag); !(c.Noise > 0) {
			return nil, fmt.Errorf("the noise of %s must be above 0", c.Name)
		}
	}
	ticks := (lag + s.Problem.Delay) * s.Problem.Rate
	if !(ticks <= longestPast) {
		return nil, fmt.Errorf("the delay and the sensors' lag span %.0f ticks; the limit is %d", ticks, longestPast)
	}
	f := &Filter{
		model: m, armed: m.compile(true), disarmed: m.compile(false), gaussian: newGaussian(m.scale),
		gyros: newGyros(s), witness: newWitness(m), period: 1 / s.Problem.Rate,
		past: make([]moment, int(ticks)+3), channels: make([]channelState, len(s.Channels)),
		before: make([]float64, len(m.z)),
	}
	for k := range f.past {
		f.past[k] = moment{make([]float64, len(m.u)), make([]float64, len(m.z))}
	}
	f.restart()
	return f, nil
}

// restart forgets everything but the gyros' biases.
func (f *Filter) restart() {
	clear(f.z)
	copy(f.z, f.model.scales.RestState)
	for _, m := range f.past {
		clear(m.step)
	}
	for j := range f.channels {
		f.channels[j] = channelState{time: math.Inf(-1)}
	}
	f.ticks = 0
}

// State returns the estimate, as a view that each tick changes.
func (f *Filter) State() []float64 { return f.z[:f.model.states] }

// Bias returns what has been learned of a channel's bias.
func (f *Filter) Bias(channel int) float64 { return f.gyros.channels[channel].bias }

// Reckoned implements [loop.Reckoner].
func (f *Filter) Reckoned() []bool { return f.model.reckoned }

// Place implements [loop.Reckoner].
func (f *Filter) Place(x []float64) {
	m := f.model
	for i, reckoned := range m.reckoned {
		if reckoned {
			f.z[i] = x[i]
			f.isolate(i, 0)
		}
	}
	for i := m.states; i < m.states+len(m.u); i++ {
		f.z[i] = 0
		f.isolate(i, inputWander*m.scale[i])
	}
	f.freeCounters()
	f.witness.reset()
}

func (f *Filter) freeCounters() {
	for j, c := range f.model.Channels {
		if c.Integrand != nil {
			f.channels[j].anchored = false
		}
	}
}

// Blocks implements [loop.Interlock].
func (f *Filter) Blocks() *loop.Fault {
	if f.ticks <= searchTicks {
		return errStarting
	}
	return f.gyros.blocks()
}

// Check implements [loop.Guard], for the fault [Contradiction].
func (f *Filter) Check(*loop.Frame) error { return f.witness.verdict() }

// Estimate implements [loop.Estimator].
func (f *Filter) Estimate(frame *loop.Frame) error {
	if !f.finite() {
		f.restart()
	}
	if f.ticks <= searchTicks {
		f.ticks++
		for i, size := range f.scale {
			f.isolate(i, size)
		}
		for i := range f.model.states {
			f.isolate(i, 10*f.scale[i])
		}
		f.freeCounters()
	}
	mode := &f.disarmed
	if frame.Armed {
		mode = &f.armed
	}
	if frame.Dt > 0 {
		periods := min(max(math.Round(frame.Dt*f.model.Problem.Rate), 1), longestGap)
		f.period = frame.Dt / periods
		for range int(periods) {
			f.advance(mode, frame.U)
		}
	}
	copy(f.before, f.z)
	for j, y := range frame.Y {
		if y.Time != f.channels[j].time && finite(y.Value+y.Time) {
			f.channels[j].time = y.Time
			f.gyros.add(j, y.Value)
			f.measure(mode, j, y.Value-f.Bias(j), frame.T-y.Time)
		}
	}
	f.gyros.pass(frame.Dt)
	if frame.Armed {
		f.witness.pass(frame.Dt, f.before, f.z, mode.motion.In[1])
	}
	copy(frame.X, f.z)
	return nil
}

// ago returns the period that ended k periods ago, or the oldest one.
func (f *Filter) ago(k int) *moment {
	return &f.past[(f.newest+len(f.past)-min(k, len(f.past)-1))%len(f.past)]
}

// advance predicts across one period, at whose start command was given.
func (f *Filter) advance(mode *mode, command []float64) {
	f.newest = (f.newest + 1) % len(f.past)
	copy(f.ago(0).command, command)
	// The delay splits the period between two commands.
	whole, part := math.Modf(f.model.Problem.Delay / f.period)
	m := mode.motion
	copy(m.In[0], f.z)
	clear(m.In[1])
	addScaled(m.In[1], 1-part, f.ago(int(whole)).command)
	addScaled(m.In[1], part, f.ago(int(whole)+1).command)
	m.Run()
	f.predict(f.ago(0).step, m.Out[0], m.Out[1], m.Out[2], f.period)
}

// measure takes in a reading that was true age seconds ago. It compares it with the
// estimate less the steps predicted since then, so corrections take effect at once
// and lag cannot make the filter ring.
func (f *Filter) measure(mode *mode, j int, y, age float64) {
	m, c, state := mode.readings[j], &f.model.Channels[j], &f.channels[j]
	copy(m.In[0], f.z)
	periods := min(age/f.period, float64(len(f.past))) // below 0 if the tick was late
	for k := 0; k == 0 || periods > 0; k, periods = k+1, periods-1 {
		addScaled(m.In[0], -min(periods, 1), f.ago(k).step)
	}
	copy(m.In[1], f.ago(int(min(max(age+f.model.Problem.Delay, 0)/f.period, longestPast))).command)
	m.Run()
	surprise, variance, h := y+state.turns-m.Out[0][0], c.Noise*c.Noise+m.Out[0][1], m.Out[1]

	first := !state.anchored
	state.anchored = true
	switch {
	case first && c.Integrand != nil:
		i := f.model.extra[j]
		f.anchor(i, h, variance, surprise)
		f.before[i] += surprise
		return
	case first && c.Turn > 0:
		state.turns = -c.Turn * math.Round(surprise/c.Turn)
		surprise += state.turns
	}
	f.witness.channels[j].latest = f.update(h, variance, surprise)
}
