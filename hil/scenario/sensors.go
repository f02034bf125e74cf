package scenario

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ebbctl/ebbctl/runtime/loop"
)

// sensors stand between a world and the tick, and spoil the measurements.
type sensors struct {
	loop.World
	rng   *rand.Rand
	clean []loop.Measurement
	taken []float64 // the time of each one's last reading

	noise, bias, silent, frozen []float64 // per measurement
}

func newSensors(w loop.World, n int, rng *rand.Rand) *sensors {
	none := make([]float64, n)
	return &sensors{w, rng, make([]loop.Measurement, n), slices.Repeat([]float64{math.NaN()}, n), none, none, none, none}
}

// Read implements [loop.World]. A reading that is not new stays as it was spoiled.
func (s *sensors) Read(y []loop.Measurement, t float64) error {
	err := s.World.Read(s.clean, t)
	for i, m := range s.clean {
		if m.Time == s.taken[i] || s.silent[i] != 0 {
			continue
		}
		if s.taken[i], y[i].Time = m.Time, m.Time; s.frozen[i] != 0 {
			continue
		}
		if y[i].Value = m.Value + s.bias[i]; s.noise[i] != 0 {
			y[i].Value += s.noise[i] * s.rng.NormFloat64()
		}
	}
	return err
}

// Blocks implements [loop.Interlock], for a world that does.
func (s *sensors) Blocks() *loop.Fault {
	if i, ok := s.World.(loop.Interlock); ok {
		return i.Blocks()
	}
	return nil
}
