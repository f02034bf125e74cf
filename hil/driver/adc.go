package driver

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ebbctl/ebbctl/hil/board"
)

// voltageChannels returns a channel for each of a converter's chosen inputs, and their places among those offered.
func voltageChannels(chip string, like Channel, inputs []string, offered ...string) (channels []Channel, codes []byte, err error) {
	if len(inputs) == 0 {
		inputs = []string{"a0"}
	}
	for i, name := range inputs {
		code, err := choose(chip+"'s input", name, offered...)
		if err != nil {
			return nil, nil, err
		}
		if slices.Contains(inputs[:i], name) {
			return nil, nil, fmt.Errorf("driver: the %s's input %s is listed twice", chip, name)
		}
		like.Name, like.Unit = name, "V"
		channels, codes = append(channels, like), append(codes, byte(code))
	}
	return channels, codes, nil
}

// ADS1115 is a 16-bit converter. Its channels are its Inputs, in volts. They take turns: each Read collects the
// conversion that an earlier one started, if it has finished, and starts the next.
type ADS1115 struct {
	Bus     int
	Address uint16   // 0x48 (default) to 0x4B
	Inputs  []string // a0 (default) to a3, or the differences a0-a1, a0-a3, a1-a3 and a2-a3
	Range   float64  // ± V: 6.144, 4.096 (default), 2.048, 1.024, 0.512 or 0.256
	Rate    int      // conversions a second: 8, 16, 32, 64, 128, 250, 475 or 860 (default)
}

const (
	adsResult       = 0
	adsConfig       = 1
	adsIdle         = 0x8000 // when written, it starts a conversion
	adsSingleShot   = 0x0100
	adsNoComparator = 0x0003
)

type ads1115 struct {
	device
	board    board.Board
	info     Info
	codes    []byte
	settings uint16
	turn     int
	running  bool // a conversion of this turn's input has been started
	started  time.Duration
}

// Open checks the chip with one conversion.
func (c ADS1115) Open(b board.Board) (Sensor, error) {
	volts, rate := cmp.Or(c.Range, 4.096), cmp.Or(c.Rate, 860)
	like := Channel{Lag: 0.5 / float64(rate), Quantum: volts / 32768, Noise: volts / 32768}
	channels, codes, inputErr := voltageChannels("ADS1115", like, c.Inputs, "a0-a1", "a0-a3", "a1-a3", "a2-a3", "a0", "a1", "a2", "a3")
	gain, gainErr := choose("ADS1115's range", volts, 6.144, 4.096, 2.048, 1.024, 0.512, 0.256)
	speed, speedErr := choose("ADS1115's rate", rate, 8, 16, 32, 64, 128, 250, 475, 860)
	d, err := openDevice(b, "ADS1115", c.Bus, cmp.Or(c.Address, 0x48), 0x48, 0x4B)
	if err := errors.Join(inputErr, gainErr, speedErr, err); err != nil {
		return nil, err
	}
	a := &ads1115{
		device: d, board: b, codes: codes,
		settings: adsIdle | uint16(gain)<<9 | adsSingleShot | uint16(speed)<<5 | adsNoComparator,
		// The chip's clock may be 10 % slow.
		info: Info{Channels: channels, Clocks: 2*readClocks(2) + writeClocks(3), Period: 1.12 / float64(rate), TakesTurns: true},
	}
	if err := a.start(a.trial); err != nil {
		return nil, err
	}
	return a, nil
}

// trial leaves the chip idle, so that the first sample is not one from long before the first Read.
func (a *ads1115) trial() error {
	if err := a.convert(); err != nil {
		return err
	}
	// A busy chip ignores a start, so wait out the slowest conversion that another program could have left running.
	for range 150 {
		a.board.Sleep(time.Millisecond)
		if done, err := a.finished(); done || err != nil {
			a.running = false
			return err
		}
	}
	return errors.New("it does not finish a conversion")
}

func (a *ads1115) config() uint16 { return a.settings | uint16(a.codes[a.turn])<<12 }

func (a *ads1115) convert() error {
	err := a.write(adsConfig, byte(a.config()>>8), byte(a.config()))
	a.running, a.started = err == nil, a.board.Now()
	return err
}

// finished asks the chip, since an early read would give the previous input's result as this one's.
func (a *ads1115) finished() (bool, error) {
	frame, err := a.read(adsConfig, 2)
	if err != nil {
		return false, err
	}
	config := binary.BigEndian.Uint16(frame)
	if config|adsIdle != a.config() {
		a.running = false
		return false, ErrReset
	}
	return config&adsIdle != 0, nil
}

func (a *ads1115) Info() Info { return a.info }

func (a *ads1115) Read(dst []Sample) error {
	expire(dst)
	if !a.running {
		return a.convert()
	}
	if done, err := a.finished(); !done {
		return err
	}
	frame, err := a.read(adsResult, 2)
	if err != nil {
		return err
	}
	raw, c := int16(binary.BigEndian.Uint16(frame)), &a.info.Channels[a.turn]
	dst[a.turn] = Sample{
		Value: float64(raw) * c.Quantum, Fresh: true, Clipped: raw == math.MaxInt16 || raw == math.MinInt16,
		Age: max(c.Lag, (a.board.Now()-a.started).Seconds()-c.Lag), // from the middle of the conversion
	}
	a.turn = (a.turn + 1) % len(a.codes)
	_ = a.convert() // the sample is good either way, and the next Read tries again
	return nil
}

// MCP3008 is a 10-bit converter. Its channels are its Inputs, in volts, and every Read converts them all.
// It has no identity: an absent chip is noticed if the data line floats high, and reads as 0 V if it floats low.
type MCP3008 struct {
	Bus, ChipSelect int
	Inputs          []string // a0 (default) to a7
	Reference       float64  // V on the VREF pin; 3.3 by default
}

type mcp3008 struct {
	port     spiPort
	channels []Channel
	codes    []byte
}

// Open tries a conversion.
func (c MCP3008) Open(b board.Board) (Sensor, error) {
	reference := cmp.Or(c.Reference, 3.3)
	if !positive(reference) {
		return nil, fmt.Errorf("driver: the MCP3008's reference must be above 0 V, not %v", reference)
	}
	like := Channel{Quantum: reference / 1024, Noise: reference / 2048}
	channels, codes, err := voltageChannels("MCP3008", like, c.Inputs, "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7")
	if err != nil {
		return nil, err
	}
	m := &mcp3008{channels: channels, codes: codes}
	if m.port.conn, err = b.SPI(c.Bus, c.ChipSelect, spiClock); err != nil {
		return nil, err
	}
	if err := retry(3, func() error { return m.Read(make([]Sample, len(codes))) }); err != nil {
		return nil, fmt.Errorf("driver: cannot start the MCP3008 on SPI %d.%d: %w", c.Bus, c.ChipSelect, err)
	}
	return m, nil
}

func (m *mcp3008) Info() Info { return Info{Channels: m.channels, Clocks: 24 * len(m.codes)} }

func (m *mcp3008) Read(dst []Sample) error {
	expire(dst)
	var samples [8]Sample
	for i, code := range m.codes {
		frame, err := m.port.exchange(0x01, 0x80|code<<4, 0)
		if err != nil {
			return err
		}
		if frame[1]&0x04 != 0 { // the chip sends a zero before the result
			return ErrAbsent
		}
		raw := binary.BigEndian.Uint16(frame[1:]) & 1023
		samples[i] = Sample{Value: float64(raw) * m.channels[i].Quantum, Fresh: true, Clipped: raw == 1023}
	}
	copy(dst, samples[:len(m.codes)])
	return nil
}
