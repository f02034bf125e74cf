package loop

import (
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// Replacement is a controller with the guards that come from its policy and problem,
// ready for [Tick.Replace].
type Replacement struct {
	controller *control.Controller
	bounds     []*Bounds
	stillness  *stillness
}

// Prepare checks that c, with its problem p, can take over from the present controller.
// It may run beside the tick on another goroutine, though not beside [Tick.Replace].
func (k *Tick) Prepare(c *control.Controller, p *problem.Problem) (*Replacement, error) {
	if err := c.Fits(k.config.Problem.Model); err != nil {
		return nil, err
	}
	if c.Rate() != k.config.Controller.Rate() {
		return nil, errRate
	}
	r := &Replacement{controller: c, bounds: []*Bounds{limitsOf(p)}}
	if k.config.stillness == nil { // not under Watch
		return r, nil
	}
	if fault := unfit(c); fault != nil {
		return nil, fault
	}
	r.bounds, r.stillness = append(r.bounds, regionOf(c)), newStillness(p, k.config.Thresholds)
	return r, nil
}

// Replace changes the controller between two steps. It refuses one that cannot reach the
// goal or, while armed, that the present state would trip. The world and the estimator
// stay as they are. It allocates only to refuse.
func (k *Tick) Replace(r *Replacement) error {
	if err := r.controller.TakeOver(k.config.Controller); err != nil {
		return err
	}
	for _, b := range r.bounds {
		if i := b.crossed(k.frame.X); k.frame.Armed && i >= 0 {
			return b.fault(k.frame.X, i)
		}
	}
	for _, guard := range k.config.Guards {
		for _, b := range r.bounds {
			if old, ok := guard.(*Bounds); ok && old.Name == b.Name {
				*old = *b
			}
		}
	}
	if r.stillness != nil {
		*k.config.stillness = *r.stillness
	}
	k.config.Controller = r.controller
	return nil
}
