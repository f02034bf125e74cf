package driver

import (
	"cmp"
	"fmt"

	"github.com/ebbctl/ebbctl/hil/board"
)

// MCP4725 is a 12-bit analogue output. Its command is in volts, from 0 to the supply.
// At power-up, until it is opened, it gives the value in its EEPROM, which the driver never writes.
type MCP4725 struct {
	Bus     int
	Address uint16  // 0x60 (default) to 0x67
	Supply  float64 // V; 3.3 by default
	Off     float64 // V when halted
}

// Pins implements [Output].
func (MCP4725) Pins() []board.Pin { return nil }

// Clocks implements [Output].
func (MCP4725) Clocks() int { return writeClocks(2) }

func (c MCP4725) address() uint16 { return cmp.Or(c.Address, 0x60) }

func (c MCP4725) supply() float64 { return cmp.Or(c.Supply, 3.3) }

func (c MCP4725) check() error {
	if !positive(c.supply()) {
		return fmt.Errorf("driver: the MCP4725's supply must be above 0 V, not %v", c.Supply)
	}
	if !(c.Off >= 0 && c.Off <= c.supply()) {
		return fmt.Errorf("driver: the MCP4725's off value is %v V, and must be from 0 to its supply of %v V", c.Off, c.supply())
	}
	return nil
}

func (c MCP4725) open(k *bank) (Actuator, error) {
	d, err := openDevice(k.board, "MCP4725", c.Bus, c.address(), 0x60, 0x67)
	if err != nil {
		return nil, err
	}
	dac := &proportional{signal: &mcp4725{d}, full: c.supply(), off: c.Off}
	return dac, d.start(dac.Halt)
}

func (c MCP4725) switchOff(k *bank) error {
	_, err := c.open(k)
	return err
}

type mcp4725 struct{ device }

// SetDuty sets a share of the supply, with the fast write. A code above 4095 would spill into the command's bits.
func (m *mcp4725) SetDuty(share float64) error {
	code := min(int(share*4096+0.5), 4095)
	return m.insist(byte(code>>8), byte(code))
}
