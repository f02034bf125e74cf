package driver_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/hil/emulate"
)

const tick = 5 * time.Millisecond

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newBench() *emulate.Bench { return must(emulate.New(emulate.Config{Seed: 1})) }

// exact returns a signal without its noise.
func exact(c *emulate.Chip, name string) *emulate.Signal {
	s := must(c.Signal(name))
	s.Noise = 0
	return s
}

func line(n int) board.Pin   { return board.Pin{Kind: board.GPIO, Number: n} }
func kernel(n int) board.Pin { return board.Pin{Kind: board.KernelPWM, Number: n} }
func pca(n int) board.Pin    { return board.Pin{Kind: board.PCA9685, Number: n, Bus: 1} }

type opener interface {
	Open(board.Board) (driver.Sensor, error)
}

// reader reads a sensor once a tick.
type reader struct {
	driver.Sensor
	bench   *emulate.Bench
	samples []driver.Sample
}

func open(b *emulate.Bench, settings opener) *reader {
	s := must(settings.Open(b.Board()))
	return &reader{s, b, make([]driver.Sample, len(s.Info().Channels))}
}

func (r *reader) next() error {
	r.bench.Advance(tick)
	return r.Read(r.samples)
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func near(t fataler, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Fatalf("%s = %v, want %v ± %v", what, got, want, tolerance)
	}
}

func is(t fataler, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want it to say %q", err, want)
	}
}

// robot has one of every chip.
type robot struct {
	bench     *emulate.Bench
	chips     []*emulate.Chip
	readers   []*reader
	actuators []driver.Actuator
	motors    []*emulate.Motor
	signals   []*emulate.Signal
}

var sensors = []opener{
	driver.MPU6050{Bus: 1}, driver.AS5600{Bus: 1}, driver.ADS1115{Bus: 1}, driver.MCP3008{Inputs: []string{"a0", "a7"}},
	driver.LS7366R{ChipSelect: 1, CountsPerTurn: 1440}, driver.Encoder{A: 5, B: 6, CountsPerTurn: 1440},
}

func newRobot() *robot {
	b := newBench()
	r := &robot{bench: b, chips: []*emulate.Chip{
		must(b.AddMPU6050(1, 0, 0)), must(b.AddAS5600(1, 0)).Chip, must(b.AddADS1115(1, 0)), must(b.AddMCP3008(0, 0, 0)),
		must(b.AddLS7366R(0, 1, 1440)), must(b.AddEncoder(5, 6, 1440)), must(b.AddPCA9685(1, 0)).Chip, must(b.AddMCP4725(1, 0, 0)).Chip,
	}}
	for i, s := range sensors {
		r.readers = append(r.readers, open(b, s))
		r.signals = append(r.signals, must(r.chips[i].Signal(r.readers[i].Info().Channels[0].Name)))
	}
	left := driver.Motor{Bridge: driver.TB6612, PWM: kernel(12), IN1: line(23), IN2: line(24)}
	right := driver.Motor{Bridge: driver.DRV8833, IN1: pca(0), IN2: pca(1)}
	r.motors = []*emulate.Motor{must(b.AddMotor(left, nil)), must(b.AddMotor(right, nil))}
	r.actuators = must(driver.OpenOutputs(b.Board(), left, right, driver.MCP4725{Bus: 1}, driver.PWM{Pin: pca(2)}))
	return r
}

// tick returns the number of calls that failed.
func (r *robot) tick(command float64) (failures int) {
	for _, s := range r.signals {
		s.Value += 0.05
	}
	r.bench.Advance(tick)
	for _, s := range r.readers {
		if s.Read(s.samples) != nil {
			failures++
		}
	}
	for _, a := range r.actuators {
		if a.Set(command) != nil {
			failures++
		}
	}
	for _, m := range r.motors {
		m.Volts(7, 0)
	}
	return failures
}

func TestTickDoesNotAllocate(t *testing.T) {
	for name, fault := range map[string]func(*emulate.Chip){
		"none":       func(*emulate.Chip) {},
		"bus errors": func(c *emulate.Chip) { c.ErrorRate, c.DropRate = 0.5, 0.1 },
		"unplugged":  func(c *emulate.Chip) { c.Unplugged = true },
		"brown-out":  (*emulate.Chip).BrownOut,
	} {
		r, failures := newRobot(), 0
		allocations := testing.AllocsPerRun(1, func() {
			for _, c := range r.chips {
				fault(c)
			}
			for i := range 200 {
				failures += r.tick(math.Sin(float64(i)))
			}
			for _, a := range r.actuators {
				_, _ = a.Set(math.NaN()), a.Halt()
			}
		})
		if allocations != 0 || (failures == 0) != (name == "none") {
			t.Errorf("fault %s: %v allocations and %d failed calls", name, allocations, failures)
		}
	}
}

// BenchmarkEmulatedTick times a tick of six sensors and four outputs, emulators included.
func BenchmarkEmulatedTick(b *testing.B) {
	r := newRobot()
	for b.Loop() {
		r.tick(0.5)
	}
}
