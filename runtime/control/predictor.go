package control

import (
	"fmt"

	"github.com/ebbctl/ebbctl/plant"
)

const (
	maxDelayTicks = 10_000

	// predictionTolerance is a share of the state's change over the delay. No model is as good.
	predictionTolerance = 1e-4
)

// predictor finds the state at which an input commanded now will take effect, by
// simulating the inputs that are still on their way.
//
// With a delay of k − 1 whole periods and a part of another, the last k inputs are
// on their way. The oldest has only that part left to act; the others a period each.
type predictor struct {
	stepper      *plant.Stepper
	inFlight     [][]float64 // a ring
	oldest       int
	part, period float64
}

func newPredictor(m *plant.Model, delay, rate float64) (*predictor, error) {
	k := max(1, Ticks(delay, rate))
	if k > maxDelayTicks {
		return nil, fmt.Errorf("the delay is %d ticks long; the limit is %d", k, maxDelayTicks)
	}
	p := &predictor{
		stepper: plant.NewStepper(m, plant.StepperSettings{Tolerance: predictionTolerance}),
		part:    delay - float64(k-1)/rate,
		period:  1 / rate,
	}
	for range k {
		p.inFlight = append(p.inFlight, make([]float64, len(m.U)))
	}
	return p, nil
}

// repeat notes that u was the command for the given number of ticks.
func (p *predictor) repeat(u []float64, ticks int64) {
	for range min(ticks, int64(len(p.inFlight))) {
		copy(p.inFlight[p.oldest], u)
		p.oldest = (p.oldest + 1) % len(p.inFlight)
	}
}

// predict returns the state one delay after x, or nil if it diverges.
func (p *predictor) predict(x []float64) []float64 {
	p.stepper.Reset(plant.Conditions{Start: x})
	dt := p.part
	for i := range p.inFlight {
		if p.stepper.Step(p.inFlight[(p.oldest+i)%len(p.inFlight)], dt) != nil {
			return nil
		}
		dt = p.period
	}
	return p.stepper.State
}
