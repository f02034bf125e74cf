package emulate

import "cmp"

// MCP4725 is an emulated analogue output. It powers up at the value in its EEPROM, which starts at mid-scale.
type MCP4725 struct {
	*Chip
	state  *sharedChip
	supply float64
}

// The words of the shared state. The first two hold the power-down bits and the code, xor midScale.
const (
	dacOutput = iota
	dacEEPROM
	dacEEPROMWrites
	midScale = 0x800
)

// AddMCP4725 adds an analogue output. Its address is 0x60 and its supply 3.3 V by default.
func (b *Bench) AddMCP4725(bus int, address uint16, supply float64) (*MCP4725, error) {
	address = cmp.Or(address, 0x60)
	state, err := b.shared.chip(bus, address)
	if err != nil {
		return nil, err
	}
	m := &MCP4725{Chip: b.newChip(0), state: state, supply: cmp.Or(supply, 3.3)}
	m.reset = func() { state.words[dacOutput].Store(state.words[dacEEPROM].Load()) }
	_, err = b.attachI2C(m.Chip, bus, address, m.transfer)
	return m, err
}

// Volts reads the output. It does not allocate or block.
func (m *MCP4725) Volts() float64 {
	value := m.get(dacOutput)
	if value>>12 != 0 {
		return 0
	}
	return float64(value) * m.supply / 4096
}

// EEPROMWrites returns how often the EEPROM has been written.
func (m *MCP4725) EEPROMWrites() int { return int(m.state.words[dacEEPROMWrites].Load()) }

func (m *MCP4725) get(word int) uint32 { return m.state.words[word].Load() ^ midScale }

func (m *MCP4725) set(word int, value uint32) { m.state.words[word].Store(value ^ midScale) }

func (m *MCP4725) transfer(w, r []byte) {
	for ; len(w) >= 2 && w[0]>>6 == 0; w = w[2:] {
		m.set(dacOutput, uint32(w[0])<<8|uint32(w[1]))
	}
	if len(w) >= 3 && w[0]>>6 == 1 {
		value := uint32(w[0]>>1&3)<<12 | uint32(w[1])<<4 | uint32(w[2]>>4)
		m.set(dacOutput, value)
		if w[0]&0x20 != 0 {
			m.set(dacEEPROM, value)
			m.state.words[dacEEPROMWrites].Add(1)
		}
	}
	output, stored := m.get(dacOutput), m.get(dacEEPROM)
	copy(r, []byte{0xC0 | byte(output>>12)<<1, byte(output >> 4), byte(output << 4), byte(stored>>12)<<5 | byte(stored>>8&15), byte(stored)})
}
