package driver

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"

	"github.com/ebbctl/ebbctl/hil/board"
)

// AS5600 is a magnetic angle sensor. Its channel, angle, is in rad: it starts between 0 and 2π, and from there is
// continuous as long as the shaft makes less than half a turn between good reads.
//
// The driver writes no register at all. So it cannot burn the chip's fuses, and a brown-out has nothing to undo.
type AS5600 struct {
	Bus     int
	Address uint16 // 0x36 by default; an AS5600L has 0x40
}

const (
	asConfig  = 0x07
	asStatus  = 0x0B // then the raw angle
	asMagnet  = 0x20
	asCounts  = 4096
	asQuantum = 2 * math.Pi / asCounts
)

type as5600 struct {
	device
	channel Channel
	count   int64
}

// Open checks that the chip sees its magnet.
func (c AS5600) Open(b board.Board) (Sensor, error) {
	d, err := openDevice(b, "AS5600", c.Bus, cmp.Or(c.Address, 0x36), 0x08, 0x77)
	if err != nil {
		return nil, err
	}
	a := &as5600{device: d}
	if err := a.start(a.inspect); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *as5600) inspect() error {
	config, err := a.read(asConfig, 2)
	if err != nil {
		return err
	}
	if config[0]&0x20 != 0 || config[1]&3 != 0 {
		return errors.New("it is set to save power, which delays its readings by up to 0.1 s: switch its supply off and on")
	}
	filter := config[0] & 3
	a.channel = Channel{
		Name: "angle", Unit: "rad", Quantum: asQuantum,
		Lag:   []float64{2.2e-3, 1.1e-3, 0.55e-3, 0.286e-3}[filter] / 2, // half of the settling time
		Noise: []float64{0.015, 0.021, 0.030, 0.043}[filter] * math.Pi / 180,
	}
	a.count, err = a.raw()
	return err
}

func (a *as5600) raw() (int64, error) {
	frame, err := a.read(asStatus, 3)
	if err == nil && frame[0]&asMagnet == 0 {
		err = ErrMagnet
	}
	return int64(binary.BigEndian.Uint16(frame[1:]) % asCounts), err
}

func (a *as5600) Info() Info { return Info{Channels: []Channel{a.channel}, Clocks: readClocks(3)} }

func (a *as5600) Read(dst []Sample) error {
	expire(dst)
	raw, err := a.raw()
	if err != nil {
		return err
	}
	a.count += (raw-a.count+asCounts/2)&(asCounts-1) - asCounts/2 // the shorter way round
	dst[0] = Sample{Value: float64(a.count) * asQuantum, Age: a.channel.Lag, Fresh: true}
	return nil
}
