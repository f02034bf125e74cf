package emulate

import (
	"errors"
	"fmt"

	"periph.io/x/conn/v3"
	"periph.io/x/conn/v3/physic"
)

// The failures of a transfer.
var (
	ErrNoAnswer = errors.New("emulate: no chip acknowledges the address")
	ErrBus      = errors.New("emulate: injected bus error")
	errClosed   = errors.New("emulate: used after Close")
	errLength   = errors.New("emulate: a full-duplex transfer reads as much as it writes")
)

// transfer is one whole transaction with a chip.
type transfer func(w, r []byte)

type i2cTarget struct {
	*Chip
	bus      int
	address  uint16
	transfer transfer
}

type spiTarget struct {
	*Chip
	bus, chipSelect int
	transfer        transfer
}

// AddI2C adds a chip of your own: transfer gets each transaction's written bytes, and fills in those that are read.
func (b *Bench) AddI2C(bus int, address uint16, transfer func(w, r []byte)) (*Chip, error) {
	return b.attachI2C(b.newChip(0), bus, address, transfer)
}

func (b *Bench) attachI2C(c *Chip, bus int, address uint16, f transfer) (*Chip, error) {
	if b.findI2C(bus, address) != nil {
		return nil, fmt.Errorf("emulate: two chips have address %#x on I2C bus %d", address, bus)
	}
	b.i2c = append(b.i2c, &i2cTarget{c, bus, address, f})
	return c, nil
}

func (b *Bench) attachSPI(c *Chip, bus, chipSelect int, f transfer) (*Chip, error) {
	if b.findSPI(bus, chipSelect) != nil {
		return nil, fmt.Errorf("emulate: two chips are on SPI %d.%d", bus, chipSelect)
	}
	b.spi = append(b.spi, &spiTarget{c, bus, chipSelect, f})
	return c, nil
}

func (b *Bench) findI2C(bus int, address uint16) *i2cTarget {
	for _, t := range b.i2c {
		if t.bus == bus && t.address == address {
			return t
		}
	}
	return nil
}

func (b *Bench) findSPI(bus, chipSelect int) *spiTarget {
	for _, t := range b.spi {
		if t.bus == bus && t.chipSelect == chipSelect {
			return t
		}
	}
	return nil
}

type i2cBus struct {
	*process
	number int
}

func (b i2cBus) String() string { return fmt.Sprintf("emulated I2C bus %d", b.number) }

func (i2cBus) SetSpeed(physic.Frequency) error {
	return errors.New("emulate: as on a Pi, the I2C speed is fixed")
}

func (b i2cBus) Tx(address uint16, w, r []byte) error {
	t := b.bench.findI2C(b.number, address)
	switch {
	case b.closed:
		return errClosed
	case t == nil || t.Unplugged:
		return ErrNoAnswer
	case t.happens(t.ErrorRate):
		return ErrBus
	}
	b.bench.clocks++ // the stop
	for _, n := range [...]int{len(w), len(r)} {
		if n > 0 {
			b.bench.clocks += int64(1 + 9 + 9*n) // a start, the address and the data
		}
	}
	t.transfer(w, r)
	return nil
}

type spiPort struct {
	*process
	bus, chipSelect int
}

func (p spiPort) String() string { return fmt.Sprintf("emulated SPI %d.%d", p.bus, p.chipSelect) }

func (spiPort) Duplex() conn.Duplex { return conn.Full }

func (p spiPort) Tx(w, r []byte) error {
	switch {
	case p.closed:
		return errClosed
	case len(r) != 0 && len(r) != len(w):
		return errLength
	}
	clear(r)
	p.bench.clocks += int64(8 * len(w))
	t := p.bench.findSPI(p.bus, p.chipSelect)
	if t == nil || t.Unplugged || len(w) == 0 {
		return nil // SPI has no acknowledgement
	}
	if t.happens(t.ErrorRate) {
		return ErrBus
	}
	t.transfer(w, r)
	return nil
}
