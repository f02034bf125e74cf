package rig

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

// Served is an emulated robot for a controller at the other end of a link: a world
// whose enable line follows its commands.
type Served struct {
	*World
	enable *driver.EnableLine // nil if there is none
}

// Serve is [Robot.Open] for the plant's end of a link. The filter runs at the other
// end, so commands that depend on the state use the true one.
func (b *Robot) Serve() (*Served, error) {
	w, err := b.Open()
	if err != nil {
		return nil, err
	}
	w.state = func() []float64 { return b.Plant.State }
	s := &Served{World: w}
	if b.rig.Enable != nil {
		s.enable, err = b.rig.Enable.Open(b.Bench.Board())
	}
	return s, err
}

// Write implements [loop.World].
func (s *Served) Write(u []float64) error {
	if s.enable != nil && !s.driving {
		if err := s.enable.On(); err != nil {
			return err
		}
	}
	return s.World.Write(u)
}

// Halt implements [loop.World].
func (s *Served) Halt() error {
	if s.enable == nil {
		return s.World.Halt()
	}
	return errors.Join(s.enable.Halt(), s.World.Halt())
}

// linkGap is the seconds by which a link's lost records may add to a reading's age.
const linkGap = 0.25

// Remote returns a tick's parts for a robot whose readings come over a link, and the
// names of those readings. The caller adds the link as the World. It touches no hardware.
func (r *Rig) Remote(p *problem.Problem, c *control.Controller) (config loop.Config, measurements []string, err error) {
	// Only the drivers know their noise and lag, so they are opened on emulated chips.
	robot, err := r.Emulate(p, Emulation{})
	if err != nil {
		return config, nil, err
	}
	w, err := robot.Open()
	if err != nil {
		return config, nil, err
	}
	guard := make(freshness, len(w.names))
	for _, s := range w.sensors {
		for _, t := range s.taps {
			if t.place >= 0 {
				guard[t.place].age = s.staleAfter + s.driver.Info().Channels[t.sample].Lag + t.Lag + linkGap
				guard[t.place].fault = &loop.Fault{Guard: SensorStale, Err: fmt.Errorf("the link brings no new readings of %s", w.names[t.place])}
			}
		}
	}
	config = w.Config(c)
	config.World, config.Guards[slices.Index(config.Guards, loop.Guard(w))] = nil, guard
	return config, w.names, nil
}

// freshness is a guard that bounds the age of each measurement.
type freshness []struct {
	age   float64
	fault *loop.Fault
}

func (g freshness) Check(f *loop.Frame) error {
	for i, most := range g {
		if !(f.T-f.Y[i].Time <= most.age) {
			return most.fault
		}
	}
	return nil
}
