package doctor

import (
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/hil/rig"
)

// Offsets reads the sensors for two seconds, while the robot rests in the model's pose.
// For each channel it gives the offset at which the mean is what the model expects.
func (p *Patient) Offsets(ctx context.Context, m Model) error {
	twin, err := p.twin(m)
	if err != nil {
		return err
	}
	world, err := twin.Open()
	if err != nil {
		return err
	}
	readings, err := p.collect(ctx, 2*time.Second)
	if err != nil {
		return err
	}
	for _, s := range p.sensors {
		switch s.Device.(type) {
		case driver.Encoder, driver.LS7366R: // they count from wherever they are
			continue
		}
		for _, c := range s.Channels {
			name := s.Name + "." + c.Name
			if truth, err := twin.Signal(name); err == nil && slices.Contains(world.Measurements(), name) { // so, not the battery
				p.noteOffset(name, &s, c, readings[name], truth.Value)
			}
		}
	}
	return nil
}

// collect returns each channel's fresh, raw readings.
func (p *Patient) collect(ctx context.Context, d time.Duration) (map[string][]float64, error) {
	readings := map[string][]float64{}
	for end := p.board.Now() + d; p.board.Now() < end && ctx.Err() == nil; p.board.Sleep(readGap) {
		for _, s := range p.sensors {
			_ = s.driver.Read(s.samples) // none is fresh after a failure
			for _, c := range s.Channels {
				if name, sample := s.Name+"."+c.Name, s.sample(c.Name); sample.Fresh {
					readings[name] = append(readings[name], sample.Value)
				}
			}
		}
	}
	return readings, ctx.Err()
}

// noteOffset is given the raw value that a perfect chip would read, at the file's offset.
func (p *Patient) noteOffset(name string, s *sensor, c rig.Channel, readings []float64, expected float64) {
	check := "offset " + name
	if len(readings) < 2 {
		p.Note(check, Problem, "it gave no readings: check its power and its wires")
		return
	}
	mean, deviation := stat.MeanStdDev(readings, nil)
	offset := c.Offset + mean - expected
	if _, wraps := s.Device.(driver.AS5600); wraps {
		offset = math.Remainder(offset, 2*math.Pi)
	}
	chip := s.driver.Info().Channels[s.index(c.Name)]
	if usual := max(chip.Noise, chip.Quantum, c.Noise/math.Abs(c.Scale)); usual > 0 && deviation > 10*usual {
		p.Note(check, Warning, "it varied by %.2g %s, far more than its noise: measure again with the robot at rest", deviation, chip.Unit)
		return
	}
	p.Note(check, OK, "offset = %.4g (the file has %.4g); readings scatter by %.2g %s", offset, c.Offset, deviation, chip.Unit)
}
