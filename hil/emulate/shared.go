package emulate

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/ebbctl/ebbctl/hil/board"
)

const pins = board.HeaderPins

// shared is the state of the outputs. Whatever changes in one step is one 32-bit word, so that a process can be killed
// or stopped at any instruction without blocking another or leaving half a value. Zero is the state at power-on.
type shared struct {
	lines [pins]atomic.Uint32 // the holder's process id << 2 | lineDriven | lineHigh
	pwm   [4]atomic.Uint32    // the duty, in 2^-24
	chips [16]sharedChip
}

const (
	lineHigh = 1 << iota
	lineDriven
	holderShift = iota
)

// sharedChip is the registers of an output chip.
type sharedChip struct {
	key   atomic.Uint32 // its bus and address; 0 if the slot is free
	words [20]atomic.Uint32
}

// SharedSize is the least length of [Config.Shared].
const SharedSize = int(unsafe.Sizeof(shared{}))

func viewShared(block []byte) (*shared, error) {
	if block == nil {
		return new(shared), nil
	}
	if len(block) < SharedSize || uintptr(unsafe.Pointer(&block[0]))%4 != 0 {
		return nil, fmt.Errorf("emulate: the shared block has %d bytes, and needs %d, aligned to 4", len(block), SharedSize)
	}
	return (*shared)(unsafe.Pointer(&block[0])), nil
}

// chip finds or claims a slot, so that processes may add their chips in any order.
func (s *shared) chip(bus int, address uint16) (*sharedChip, error) {
	key := 1<<31 | uint32(bus)<<16 | uint32(address)
	for i := range s.chips {
		if c := &s.chips[i]; c.key.CompareAndSwap(0, key) || c.key.Load() == key {
			return c, nil
		}
	}
	return nil, fmt.Errorf("emulate: a bench holds at most %d output chips", len(s.chips))
}

func (c *sharedChip) reset() {
	for i := range c.words {
		c.words[i].Store(0)
	}
}

// replace sets the bits of mask in one step.
func replace(word *atomic.Uint32, mask, bits uint32) {
	for old := word.Load(); !word.CompareAndSwap(old, old&^mask|bits&mask); {
		old = word.Load()
	}
}

func ownPID() uint32 { return uint32(os.Getpid()) }

// held reports whether a line's holder still lives. A stopped process does, and so does one that nobody has waited for.
func (b *Bench) held(line uint32) bool {
	holder := line >> holderShift
	return holder == b.pid || holder != 0 && alive(int(holder))
}
