package rig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/hil/emulate"
	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/suggest"
)

// senses lead an emulated robot's truth to its chips.
type senses struct {
	truth    *expr.Scalar // (x, u, params, ẋ) -> each channel's value, and what it integrates
	nerves   []nerve
	signals  map[string]*emulate.Signal
	vectors  [][3]*emulate.Signal // of IMUs, which the mounting turns
	mounting r3.Rotation
	standIns map[string]Device
}

// nerve serves one channel.
type nerve struct {
	Channel
	place           int             // -1 for the battery
	plus, minus     *emulate.Signal // minus is nil unless the channel is a difference
	integral, slope float64
}

func (b *Robot) wire(m *mapping) error {
	model := b.problem.Model
	var values, integrands []*expr.Expr
	for _, c := range m.sensing.Channels {
		values, integrands = append(values, c.Value), append(integrands, expr.Const(0))
		if c.Integrand != nil {
			integrands[len(integrands)-1] = c.Integrand
		}
	}
	b.truth = expr.Compile([][]*expr.Expr{model.X, model.U, model.P, m.sensing.Rates}, [][]*expr.Expr{values, integrands}).NewScalar()
	b.signals, b.standIns = map[string]*emulate.Signal{}, map[string]Device{}
	turn := r3.Vec{X: b.emulation.Mounting[0], Y: b.emulation.Mounting[1], Z: b.emulation.Mounting[2]}
	b.mounting = r3.NewRotation(-r3.Norm(turn), turn)
	for i, s := range b.rig.Sensors {
		if err := b.wireSensor(&s, m.places[i]); err != nil {
			return fmt.Errorf("sensor.%s: %w", s.Name, err)
		}
	}
	for _, chip := range b.Chips {
		chip.ErrorRate = b.emulation.BusErrors
	}
	return nil
}

func (b *Robot) wireSensor(s *Sensor, places []int) error {
	chip, err := addSensor(b.Bench, s.Device)
	if err != nil {
		return err
	}
	standIn := &standIn{}
	signal := func(name string) *emulate.Signal {
		signal, _ := chip.Signal(name) // loading has checked the name
		return signal
	}
	for k, c := range s.Channels {
		n := nerve{Channel: c, place: places[k]}
		if chip == nil {
			n.plus = standIn.add(c.Name)
		} else if plus, minus, difference := strings.Cut(c.Name, "-"); difference {
			n.plus, n.minus = signal(plus), signal(minus)
		} else {
			n.plus = signal(c.Name)
		}
		b.nerves, b.signals[s.Name+"."+c.Name] = append(b.nerves, n), n.plus
	}
	if chip == nil {
		b.standIns[s.Name] = standIn
		return nil
	}
	b.Chips[s.Name] = chip
	if _, imu := s.Device.(driver.MPU6050); imu {
		for _, kind := range []string{"accel_", "gyro_"} {
			b.vectors = append(b.vectors, [3]*emulate.Signal{signal(kind + "x"), signal(kind + "y"), signal(kind + "z")})
		}
		for _, axis := range b.vectors[len(b.vectors)-1] {
			axis.Bias = b.emulation.GyroBias
		}
	}
	return nil
}

// Signal returns what a chip senses for a channel, such as imu.gyro_y, so that its
// Bias and Noise can be changed. They are in the chip's units, before the rig's scale.
func (b *Robot) Signal(name string) (*emulate.Signal, error) {
	if s := b.signals[name]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("rig: %w", suggest.Unknown("channel", name, slices.Sorted(maps.Keys(b.signals))))
}

// feel brings the signals up to date, dt seconds after the last time.
func (b *Robot) feel(dt float64) {
	in := b.truth.In
	copy(in[0], b.Plant.State)
	for k, u := range b.Plant.Input {
		in[1][k] = b.Plant.Gain[k]*u + b.Plant.Offset[k]
	}
	copy(in[2], b.Plant.Params)
	copy(in[3], b.rates)
	for _, j := range b.speedOf {
		if j >= 0 && b.lifted {
			in[3][j] = 0
		}
	}
	b.truth.Run()

	for _, v := range b.vectors {
		v[0].Value, v[1].Value, v[2].Value = 0, 0, 0
	}
	for k := range b.nerves {
		n, value := &b.nerves[k], b.supply()
		if n.place >= 0 {
			slope := b.truth.Out[1][n.place]
			n.integral, n.slope = n.integral+dt*(n.slope+slope)/2, slope
			value = b.truth.Out[0][n.place] + n.integral
		}
		if n.plus.Value = value/n.Scale + n.Offset; n.minus != nil {
			n.plus.Value += n.minus.Value
		}
	}
	for _, v := range b.vectors {
		turned := b.mounting.Rotate(r3.Vec{X: v[0].Value, Y: v[1].Value, Z: v[2].Value})
		v[0].Value, v[1].Value, v[2].Value = turned.X, turned.Y, turned.Z
	}
}

// standIn is a perfect sensor, in place of a user's own driver.
type standIn struct {
	info    driver.Info
	signals []*emulate.Signal
}

func (s *standIn) add(channel string) *emulate.Signal {
	s.info.Channels = append(s.info.Channels, driver.Channel{Name: channel, Noise: 1e-5})
	s.signals = append(s.signals, new(emulate.Signal))
	return s.signals[len(s.signals)-1]
}

func (s *standIn) Open(board.Board) (driver.Sensor, error) { return s, nil }

func (s *standIn) Info() driver.Info { return s.info }

func (s *standIn) Read(dst []driver.Sample) error {
	for i, signal := range s.signals {
		dst[i] = driver.Sample{Value: signal.Value + signal.Bias, Fresh: true}
	}
	return nil
}
