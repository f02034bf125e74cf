package scenario

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ebbctl/ebbctl/hil/link"
	"github.com/ebbctl/ebbctl/hil/rig"
	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/runtime/loop"
	"github.com/ebbctl/ebbctl/runtime/sim"
)

// stage is a world that is set up for one run, with the handles by which events act on it.
type stage struct {
	*Scenario
	trial
	config  loop.Config
	clock   loop.Clock
	sensors *sensors
	rng     *rand.Rand

	plant   *plant.Stepper // nil if it is elsewhere
	robot   *rig.Robot     // nil unless it is emulated here
	client  *link.Client   // nil without a link
	faults  link.Faults
	release func() error // lets the plant go, once the tick has armed
}

func (s *Scenario) newStage(ctx context.Context, t trial) (*stage, error) {
	controller, err := control.New(s.Policy, control.Settings{Model: s.Problem.Model})
	if err != nil {
		return nil, err
	}
	g := &stage{
		Scenario: s, trial: t, config: loop.Config{Problem: s.Problem, Controller: controller}, clock: new(virtualClock),
		rng: rand.New(rand.NewPCG(t.seed, 4)), faults: link.Faults{Seed: t.seed}, release: func() error { return nil },
	}
	loop.Watch(&g.config)
	switch s.World {
	case Simulated:
		g.config.World, err = g.simulate()
	case Emulated:
		err = g.wire()
	default:
		err = g.connect(ctx)
	}
	g.sensors = newSensors(g.config.World, len(s.measurements), g.rng)
	g.config.World = g.sensors
	return g, err
}

func (g *stage) simulate() (loop.World, error) {
	w, err := sim.NewWorld(g.Problem, g.Problem.Rate, g.Policy.Rest, sim.Case{Start: g.start, Params: g.params})
	if err == nil {
		g.plant = w.Stepper()
	}
	return w, err
}

func (g *stage) emulate() (err error) {
	e := g.emulation
	e.Seed, e.Start, e.Params = g.seed, g.start, g.params
	if g.robot, err = g.rig.Emulate(g.Problem, e); err != nil {
		return err
	}
	g.plant = g.robot.Plant
	g.release = func() error {
		g.robot.Release()
		copy(g.plant.State, g.start) // the hand held it still, whatever speed it is to start with
		return nil
	}
	return nil
}

// wire puts the real drivers on an emulated robot.
func (g *stage) wire() error {
	if err := g.emulate(); err != nil {
		return err
	}
	world, err := g.robot.Open()
	if err != nil {
		return err
	}
	if g.config = world.Config(g.config.Controller); g.rig.Enable == nil {
		return nil
	}
	enable, err := g.rig.Enable.Open(g.robot.Bench.Board())
	letGo := g.release
	g.release = func() error { return errors.Join(enable.On(), letGo()) }
	return err
}

var errUnfelt = errors.New("the plant runs in lockstep, so it would feel no delay or jitter; serve it in real time")

func (g *stage) connect(ctx context.Context) (err error) {
	signals := link.StateSignals(g.Problem)
	if g.rig != nil {
		signals = link.RawSignals(g.Problem, g.measurements)
		if g.config, _, err = g.rig.Remote(g.Problem, g.config.Controller); err != nil {
			return err
		}
	}
	if g.local() {
		err = g.pair(signals)
	} else {
		ctx, cancel := context.WithTimeout(ctx, seconds(g.wait))
		defer cancel()
		g.client, err = link.Dial(ctx, g.url, link.ClientSettings{Signals: signals, Faults: &g.faults})
	}
	if err != nil {
		return err
	}
	g.config.World, g.clock = g.client, g.client
	if g.client.Lockstep() && g.has(delay, jitter) {
		return errors.Join(errUnfelt, g.client.Close())
	}
	return nil
}

// pair serves the plant within this process. Its end runs freely, on the virtual clock,
// so that the plant feels what happens to the records.
func (g *stage) pair(signals link.Signals) (err error) {
	var world loop.World
	if g.rig == nil {
		held := new(held)
		held.World, err = g.simulate()
		world, g.release = held, held.release
	} else if err = g.emulate(); err == nil {
		world, err = g.robot.Serve()
	}
	if err == nil {
		g.client, _, err = link.Pair(world, link.ServerSettings{Signals: signals, Faults: &g.faults})
	}
	return err
}

// impose makes the world obey the conditions, apart from those that act anew on each tick.
func (g *stage) impose(c *conditions) {
	g.sensors.noise, g.sensors.bias = c[noise], c[bias]
	g.faults.Loss, g.faults.Delay, g.faults.Jitter = c[loss][0], seconds(c[delay][0]), seconds(c[jitter][0])
	if g.robot == nil {
		g.sensors.silent, g.sensors.frozen = c[dropout], c[freeze]
	} else {
		g.imposeOnChips(c)
	}
	if p := g.plant; p != nil {
		for i, change := range c[push] {
			p.State[i] += change
		}
		copy(p.Offset, c[load][copy(p.Load, c[load]):])
		g.Problem.Model.Impose(p.Params[:copy(p.Params, g.params)], func(values []float64) { copy(values, c[params]) })
		copy(p.Gain, c[weaken])
	}
}

func (g *stage) imposeOnChips(c *conditions) {
	for i, s := range g.rig.Sensors {
		chip := g.robot.Chips[s.Name]
		chip.Unplugged, chip.Frozen = c[dropout][i] != 0, c[freeze][i] != 0
	}
	for i, name := range g.chips {
		g.robot.Chips[name].ErrorRate = max(g.emulation.BusErrors, c[busError][i])
	}
	for i, a := range g.rig.Actuators {
		_ = g.robot.Weaken(a.Name, c[weaken][len(g.rest)+i]) // the name is the rig's own
	}
	g.robot.PressStop(c[pressStop][0] != 0)
}

// harass applies the conditions that act anew after each tick.
func (g *stage) harass(c *conditions) {
	if g.client == nil {
		g.plant.Delay = g.Problem.Delay + c[delay][0] + c[jitter][0]*g.rng.Float64()
	}
	if missed := c[stall][0]; missed > 0 {
		const beyondRounding = 0.01
		g.clock.SleepUntil(g.clock.Now() + seconds((missed+1+beyondRounding)/g.Problem.Rate))
	}
}

func seconds(s float64) time.Duration { return time.Duration(s*1e9 + 0.5) }

// virtualClock passes only in sleep, which takes no time.
type virtualClock struct{ now time.Duration }

func (c *virtualClock) Now() time.Duration                { return c.now }
func (c *virtualClock) SleepUntil(deadline time.Duration) { c.now = max(c.now, deadline) }

// held keeps a simulated plant at its start until it is released.
type held struct {
	loop.World
	released bool
	origin   float64
}

func (h *held) release() error {
	h.released = true
	return nil
}

func (h *held) Read(y []loop.Measurement, t float64) error {
	if !h.released {
		h.origin = t
	}
	return h.World.Read(y, t-h.origin)
}
