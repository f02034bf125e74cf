package estimate

import (
	"errors"
	"math"

	"github.com/ebbctl/ebbctl/runtime/loop"
)

// Unsettled names the refusal to arm a filter that is not yet sure of the state.
const Unsettled = "unsettled"

var (
	errStarting = &loop.Fault{Guard: Unsettled, Err: errors.New("the estimate of the state has only just started")}
	errUnrested = &loop.Fault{Guard: Unsettled, Err: errors.New("the gyro's bias is not known yet: leave the robot at rest for a second")}
	errPuzzled  = &loop.Fault{Guard: Unsettled, Err: errors.New("the accelerometer does not fit the robot's tilt: hold it still, and check the sensor's axes and scales")}
)

const (
	// searchTicks is how long a new filter keeps its doubts, so that its updates act
	// as Newton steps towards a robot that lies far from the goal.
	searchTicks = 10
	// wild is the deviations past which an accelerometer's reading is taken for a blow.
	wild = 3
	// After puzzleTime seconds of wild readings the filter refuses arming, and after lostTime it searches again.
	puzzleTime, lostTime = 0.1, 0.5
)

// restart forgets everything but the gyros' biases.
func (f *Filter) restart() {
	clear(f.z)
	clear(f.p)
	copy(f.z, f.model.scales.RestState)
	for j, c := range f.channels {
		f.channels[j] = channelState{first: c.first, length: c.length, time: math.Inf(-1)}
	}
	f.ticks = 0
}

// search comes before each of the first ticks.
func (f *Filter) search(y []loop.Measurement) {
	f.ticks++
	for i, size := range f.scale {
		if f.isolate(i, size); i < f.model.states {
			f.isolate(i, 10*size)
		} else {
			f.z[i] = 0 // or an offset would creep, to explain a wrong tilt
		}
	}
	for j := range f.channels {
		f.channels[j].valid = 0
	}
	f.freeCounters()

	// Newton steps cannot leave a robot that is upside down, so try each quarter turn.
	for i, tilt := range f.model.tilt {
		if !tilt {
			continue
		}
		present := f.z[i]
		best, least := present, f.misfit(y)-wild*wild
		for quarter := 1.0; quarter < 4; quarter++ {
			f.z[i] = present + quarter*math.Pi/2
			if misfit := f.misfit(y); misfit < least {
				best, least = f.z[i], misfit
			}
		}
		f.z[i] = best
	}
}

// misfit sums the accelerometers' squared surprises, in deviations.
func (f *Filter) misfit(y []loop.Measurement) (sum float64) {
	for j, m := range f.disarmed.readings {
		if c := &f.model.Channels[j]; c.Offset > 0 && finite(y[j].Time) {
			copy(m.In[0], f.z)
			m.Run()
			surprise := y[j].Value - m.Out[0][0]
			sum += surprise * surprise / (c.Noise*c.Noise + m.Out[0][1])
		}
	}
	return sum
}

// doubt starts afresh if the accelerometers keep contradicting the tilt, as after a fall
// that took the gyro past its range.
func (f *Filter) doubt(dt float64) {
	for j := range f.channels {
		if f.model.Channels[j].Offset > 0 && math.Abs(f.witness.channels[j].latest) > 0.99*wild {
			if f.puzzled += dt; f.puzzled > lostTime {
				f.restart()
				f.puzzled = 2 * puzzleTime
			}
			return
		}
	}
	if f.ticks > searchTicks {
		f.puzzled = 0
	}
}

// unwind forgets whole turns of a tilt, so that a robot which was turned over stands at 0 again.
func (f *Filter) unwind() {
	for i, tilt := range f.model.tilt {
		// Well past half a turn, so that one which hangs straight down does not flicker.
		if turns := (f.z[i] - f.model.scales.RestState[i]) / (2 * math.Pi); tilt && math.Abs(turns) > 0.6 {
			f.z[i] -= 2 * math.Pi * math.Round(turns)
			f.freeCounters()
		}
	}
}
