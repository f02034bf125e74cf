//go:build !purego

package expr

import (
	"strings"
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:generate go run -C ../gen ./lanes -out ../expr/kernels_amd64.s -table ../expr/kernels_amd64.go

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// interpret runs words up to a kernelLeave. Its format is described in internal/gen/lanes.
//
//go:noescape
func interpret(words *uint32, memory *Lane, constants *float64)

// A form is an op with the kind of each operand: the accumulator (a), memory
// (m), or a constant (c).
type form struct {
	op    op
	kinds string
}

// encode translates code for the interpreter.
func encode(c *code) []stage {
	var stages []stage
	var words []uint32
	held := int32(-1) // the slot whose value is in the accumulator
	unsaved := false  // and is not yet in memory
	for _, in := range c.instructions {
		encoded, ok := c.kernelFor(in, held)
		if !ok {
			if unsaved {
				words = append(words, kernelStore, laneOffset(held))
			}
			stages = append(stages, stage{append(words, kernelLeave), &in})
			words, held, unsaved = nil, -1, false
			continue
		}
		words = append(words, encoded...)
		if unsaved = in.fleeting; !unsaved {
			words = append(words, kernelStore, laneOffset(in.dst))
		}
		if held = in.dst; in.op == opCopy {
			held = in.a
		}
	}
	return append(stages, stage{words: append(words, kernelLeave)})
}

// kernelFor returns the words for an instruction, if it has a kernel.
func (c *code) kernelFor(in instruction, held int32) ([]uint32, bool) {
	if in.op == opCopy && in.a == held {
		return nil, true
	}
	slots := in.operands()
	kinds := make([]byte, len(slots))
	for k, slot := range slots {
		switch {
		case slot == held:
			kinds[k] = 'a'
		case int(slot) < len(c.constants):
			kinds[k] = 'c'
		default:
			kinds[k] = 'm'
		}
	}
	const order = "amc"
	if (in.op.commutes() || in.op.fused()) && strings.IndexByte(order, kinds[0]) > strings.IndexByte(order, kinds[1]) {
		slots[0], slots[1], kinds[0], kinds[1] = slots[1], slots[0], kinds[1], kinds[0]
	}
	kernel, ok := kernels[form{in.op, string(kinds)}]
	words := []uint32{kernel}
	for k, slot := range slots {
		switch kinds[k] {
		case 'm':
			words = append(words, laneOffset(slot))
		case 'c':
			words = append(words, 8*uint32(slot))
		}
	}
	return words, ok
}

func laneOffset(slot int32) uint32 { return uint32(slot) * uint32(unsafe.Sizeof(Lane{})) }
