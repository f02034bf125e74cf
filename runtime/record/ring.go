package record

import (
	"errors"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"
)

// Ring is a queue of rows for one producer and one consumer. It is only a view:
// all of its state lies in a block of memory that holds no pointers, so two
// processes can each open a Ring on a shared mapping.
type Ring struct {
	*counters
	values []float64
	width  int
	rows   uint32 // a power of two, so that the counters may wrap
}

// counters begin the block. They have 32 bits because ARMv6 emulates wider atomics
// with a lock of the process's own. Each side writes to its own cache line.
type counters struct {
	pushed, dropped atomic.Uint32
	_               [56]byte
	popped          atomic.Uint32
	_               [60]byte
}

const countersSize = int(unsafe.Sizeof(counters{}))

// RingSize returns the bytes needed for at least the given number of rows.
func RingSize(width, rows int) int {
	return countersSize + 8*width<<bits.Len(uint(max(rows, 1)-1))
}

// OpenRing returns a view of memory as a ring of rows of the given width. Zeroed
// memory is an empty ring.
func OpenRing(memory []byte, width int) (*Ring, error) {
	if width < 1 || len(memory) < RingSize(width, 1) || uintptr(unsafe.Pointer(&memory[0]))%8 != 0 {
		return nil, errors.New("record: a ring needs memory for at least one row, aligned to 8 bytes")
	}
	rows := 1 << (bits.Len(uint((len(memory)-countersSize)/(8*width))) - 1)
	return &Ring{
		counters: (*counters)(unsafe.Pointer(&memory[0])),
		values:   unsafe.Slice((*float64)(unsafe.Pointer(&memory[countersSize])), rows*width),
		width:    width,
		rows:     uint32(rows),
	}, nil
}

// Push adds a copy of row, or counts it as dropped if the ring is full. It does
// not allocate or block.
func (r *Ring) Push(row []float64) {
	if r.Full() {
		r.dropped.Add(1)
		return
	}
	n := r.pushed.Load()
	copy(r.slot(n), row)
	r.pushed.Store(n + 1)
}

// Full reports whether Push would drop its row.
func (r *Ring) Full() bool { return r.waiting() >= int64(r.rows) }

// Pop moves the oldest row to dst, and reports whether there was one.
func (r *Ring) Pop(dst []float64) bool {
	n := r.popped.Load()
	if n == r.pushed.Load() {
		return false
	}
	copy(dst, r.slot(n))
	r.popped.Store(n + 1)
	return true
}

// Dropped returns the number of rows that found the ring full.
func (r *Ring) Dropped() int64 { return int64(r.dropped.Load()) }

func (r *Ring) waiting() int64 { return int64(r.pushed.Load() - r.popped.Load()) }

func (r *Ring) slot(n uint32) []float64 {
	return r.values[int(n&(r.rows-1))*r.width:][:r.width]
}

// History keeps the newest rows of one producer, for any number of readers. Its memory
// is that of a [Ring].
type History struct{ ring *Ring }

// OpenHistory is like [OpenRing].
func OpenHistory(memory []byte, width int) (History, error) {
	ring, err := OpenRing(memory, width)
	return History{ring}, err
}

// Push adds a copy of row in place of the oldest. It does not allocate or block.
func (h History) Push(row []float64) {
	r := h.ring
	n := r.pushed.Load()
	copy(r.slot(n), row)
	if n < r.rows {
		r.popped.Store(max(r.popped.Load(), n+1)) // here, the number of slots ever filled
	}
	r.pushed.Store(n + 1)
}

// Mark returns the present place in the history. It does not allocate or block.
func (h History) Mark() uint32 { return h.ring.pushed.Load() }

// Before returns up to count rows that precede a mark, oldest first. It leaves out
// those that have been overwritten.
func (h History) Before(mark uint32, count int) [][]Number {
	r := h.ring
	var rows [][]Number
	for n := mark - 1; len(rows) < count; n-- {
		row := make([]Number, r.width)
		for i, v := range r.slot(n) {
			row[i] = Number(v)
		}
		// The producer may be writing the oldest slot.
		if r.pushed.Load()-n >= r.rows || n&(r.rows-1) >= r.popped.Load() {
			break
		}
		rows = append(rows, row)
	}
	slices.Reverse(rows)
	return rows
}
