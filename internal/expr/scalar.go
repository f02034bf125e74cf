package expr

import (
	"math"
	"unsafe"
)

// A Scalar runs a program on one set of inputs. It serves one goroutine.
type Scalar struct {
	// In and Out follow Compile's groups, and are views of the machine's memory.
	In, Out [][]float64

	terms   []term
	memory  []float64
	calls   []call
	callers []*caller
}

// NewScalar returns a machine whose inputs are 0.
func (p *Program) NewScalar() *Scalar {
	c := p.plain()
	s := &Scalar{
		terms:   c.terms(int32(c.slots)),
		memory:  append(make([]float64, c.slots), 1),
		calls:   c.calls,
		callers: c.newCallers(),
	}
	constants := copy(s.memory, c.constants)
	s.In, s.Out = views(p, s.memory[constants:])
	return s
}

// Run sets Out from In. It does not allocate or block, unless a Func does.
func (s *Scalar) Run() {
	m := s.memory
	for rest, sum := runCommon(s.terms, m); len(rest) > 0; rest, sum = runCommon(rest[1:], m) {
		switch t := &rest[0]; t.op {
		case opCall:
			s.calls[t.second].run(s.callers[t.second], func(slot int32) *float64 { return &m[slot] })
		case opSinCos:
			m[t.dst], m[t.second] = math.Sincos(sum)
		default:
			m[t.dst] = ops[t.op].eval(sum, m[t.second], m[t.third])
		}
	}
}

// Adding and then subtracting rounder rounds a value below maxRounded to an integer.
const rounder, maxRounded = 3 << 51, 1 << 51

// runCommon runs terms until an op needs a function call, and returns the terms
// from that one on, with its sum. Having no calls keeps its state in registers.
func runCommon(terms []term, memory []float64) ([]term, float64) {
	// The compiler made every slot number, so none needs a bounds check.
	base := unsafe.Pointer(unsafe.SliceData(memory))
	at := func(slot uint32) *float64 { return (*float64)(unsafe.Add(base, 8*uintptr(slot))) }
	for k := 0; k < len(terms); k++ {
		t := &terms[k]
		y := t.sign * *at(t.a) * *at(t.b)
		for t.op == opAdd {
			k++
			t = (*term)(unsafe.Add(unsafe.Pointer(t), unsafe.Sizeof(*t)))
			y += t.sign * *at(t.a) * *at(t.b)
		}
		if t.op == opCopy {
			*at(t.dst) = y
			continue
		}
		switch t.op {
		case opDiv:
			y /= *at(t.second)
		case opMin:
			if b := *at(t.second); b < y || math.IsNaN(b) {
				y = b
			}
		case opMax:
			if b := *at(t.second); b > y || math.IsNaN(b) {
				y = b
			}
		case opSelect:
			y = choose(y, *at(t.second), *at(t.third))
		case opRound:
			if math.Abs(y) > maxRounded {
				return terms[k:], y
			}
			y = (y + rounder) - rounder
		case opSinCos:
			if math.Abs(y) > maxTableAngle {
				return terms[k:], y
			}
			from, r := nearestTableAngle(y)
			y, *at(t.second) = from.turn(r)
		default:
			// More cases above would make a jump table, which is slower than comparisons.
			switch t.op {
			case opAbs:
				y = math.Abs(y)
			case opSqrt:
				y = math.Sqrt(y)
			default:
				return terms[k:], y
			}
		}
		*at(t.dst) = y
	}
	return nil, 0
}
