package rig

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/internal/suggest"
	"github.com/ebbctl/ebbctl/runtime/estimate"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

// openSensor is a running driver, with a watch on its health.
type openSensor struct {
	driver   driver.Sensor
	samples  []driver.Sample
	previous []float64
	taps     []tap
	restless bool

	now     float64
	err     error   // of the last read
	unheard int     // taps that have not had a reading yet
	changed float64 // when any sample last did
	repeats int     // fresh readings since then

	staleAfter, frozenAfter float64
	failing, stale, frozen  *loop.Fault
}

// tap leads one of a driver's channels to a measurement.
type tap struct {
	Channel
	sample, place int // place is -1 for the battery
	heard         float64
	misses        int64 // reads since then
	ever          bool
}

// newOpenSensor also completes the filter's channels, with what the driver knows.
func newOpenSensor(b board.Board, s *Sensor, places []int, channels []estimate.Channel, limits Limits, tick float64) (*openSensor, error) {
	d, err := s.Open(b)
	if err != nil {
		return nil, err
	}
	info := d.Info()
	fault := func(guard, what string) *loop.Fault {
		return &loop.Fault{Guard: guard, Err: fmt.Errorf("sensor.%s %s", s.Name, what)}
	}
	o := &openSensor{
		driver: d, samples: make([]driver.Sample, len(info.Channels)), previous: make([]float64, len(info.Channels)), restless: info.Restless,
		unheard: len(s.Channels), staleAfter: info.Gap(tick) + cmp.Or(limits.Stale, max(0.03, 3.5*tick)), frozenAfter: cmp.Or(limits.Frozen, 0.1),
		failing: fault(SensorFailing, "keeps failing"), stale: fault(SensorStale, "gives no new readings"), frozen: fault(SensorFrozen, "keeps giving the same reading"),
	}
	var offered []string
	for _, c := range info.Channels {
		offered = append(offered, c.Name)
	}
	for k, channel := range s.Channels {
		i := slices.Index(offered, channel.Name)
		if i < 0 {
			return nil, fmt.Errorf("sensor.%s: %w", s.Name, suggest.Unknown("channel", channel.Name, offered))
		}
		o.taps = append(o.taps, tap{Channel: channel, sample: i, place: places[k]})
		if places[k] < 0 {
			continue
		}
		c := &channels[places[k]]
		c.Noise, c.Lag = cmp.Or(c.Noise, math.Abs(channel.Scale)*usualNoise(info.Channels[i])), c.Lag+info.Channels[i].Lag+info.Period
		if c.Noise == 0 {
			return nil, fmt.Errorf("sensor.%s: its driver does not know its noise, so give it as noise", c.Name)
		}
	}
	return o, nil
}

func usualNoise(c driver.Channel) float64 {
	noise := math.Hypot(c.Noise, c.Quantum/math.Sqrt(12))
	switch {
	case strings.HasPrefix(c.Name, "gyro_"):
		return max(noise, gyroNoise)
	case strings.HasPrefix(c.Name, "accel_"):
		return max(noise, accelNoise)
	}
	return noise
}

// begin starts a run at the time t.
func (o *openSensor) begin(y []loop.Measurement, t float64) {
	o.changed = t
	for k := range o.taps {
		if o.taps[k].heard = t; o.taps[k].place >= 0 {
			y[o.taps[k].place].Time = math.Inf(-1)
		}
	}
}

func (o *openSensor) read(w *World, y []loop.Measurement, now float64) {
	o.now = now
	for k := range o.taps {
		o.taps[k].misses++
	}
	if o.err = o.driver.Read(o.samples); o.err != nil {
		return
	}
	var fresh bool
	for i, s := range o.samples {
		if fresh = fresh || s.Fresh; s.Fresh && s.Value != o.previous[i] {
			o.previous[i], o.changed, o.repeats = s.Value, now, 0
		}
	}
	if fresh {
		o.repeats = min(o.repeats+1, math.MaxInt16)
	}
	for k := range o.taps {
		t := &o.taps[k]
		s := o.samples[t.sample]
		if !s.Fresh {
			continue
		}
		if t.heard, t.misses = now, 0; !t.ever {
			t.ever = true
			o.unheard--
		}
		if value := t.Scale * (s.Value - t.Offset); t.place < 0 {
			w.measureBattery(value, now)
		} else {
			y[t.place] = loop.Measurement{Value: value, Time: now - s.Age - t.Lag}
		}
	}
}

func (o *openSensor) trouble() *loop.Fault {
	// Reads count as well as time, so that a stall of the loop is not blamed on a sensor.
	const fewestMisses, fewestRepeats = 3, 8
	for k := range o.taps {
		if t := &o.taps[k]; o.now-t.heard > o.staleAfter && t.misses >= fewestMisses {
			if o.err != nil {
				return o.failing
			}
			return o.stale
		}
	}
	if o.restless && o.repeats > fewestRepeats && o.now-o.changed > o.frozenAfter {
		return o.frozen
	}
	return nil
}
