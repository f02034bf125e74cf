package expr

import (
	"math"
	"unsafe"
)

// A Scalar runs a program on one set of inputs. It serves one goroutine.
type Scalar struct {
	// In and Out follow Compile's groups, and are views of the machine's memory.
	In, Out [][]float64

	code    *code
	memory  []float64
	callers []*caller
}

// NewScalar returns a machine whose inputs are 0.
func (p *Program) NewScalar() *Scalar {
	c := p.plain()
	s := &Scalar{code: c, memory: make([]float64, c.slots), callers: c.newCallers()}
	constants := copy(s.memory, c.constants)
	s.In, s.Out = views(p, s.memory[constants:])
	return s
}

// Run sets Out from In. It does not allocate or block, unless a Func does.
func (s *Scalar) Run() {
	m := s.memory
	for rest := runCommon(s.code.instructions, m); len(rest) > 0; rest = runCommon(rest[1:], m) {
		switch in := &rest[0]; in.op {
		case opCall:
			s.code.calls[in.a].run(s.callers[in.a], func(slot int32) *float64 { return &m[slot] })
		case opSinCos:
			m[in.dst], m[in.b] = math.Sincos(m[in.a])
		default:
			m[in.dst] = ops[in.op].eval(m[in.a], m[in.b], m[in.c])
		}
	}
}

// Adding and then subtracting rounder rounds a value below maxRounded to an integer.
const rounder, maxRounded = 3 << 51, 1 << 51

// runCommon runs instructions up to the first that needs a function call, and
// returns those that are left. Having no calls keeps its state in registers.
func runCommon(instructions []instruction, memory []float64) []instruction {
	// The compiler made every slot number, so none needs a bounds check.
	base := unsafe.Pointer(unsafe.SliceData(memory))
	at := func(slot int32) *float64 { return (*float64)(unsafe.Add(base, 8*uintptr(uint32(slot)))) }
	for k := range instructions {
		in := &instructions[k]
		y := *at(in.a)
		switch in.op {
		case opCopy:
		case opAdd:
			y += *at(in.b)
		case opSub:
			y -= *at(in.b)
		case opMul:
			y *= *at(in.b)
		case opDiv:
			y /= *at(in.b)
		case opMulAdd:
			y = y**at(in.b) + *at(in.c)
		case opMulSub:
			y = y**at(in.b) - *at(in.c)
		case opSubMul:
			y = *at(in.c) - y**at(in.b)
		case opMin:
			y = min(y, *at(in.b))
		case opMax:
			y = max(y, *at(in.b))
		case opSelect:
			y = choose(y, *at(in.b), *at(in.c))
		case opNeg:
			y = -y
		case opAbs:
			y = math.Abs(y)
		case opSqrt:
			y = math.Sqrt(y)
		case opRound:
			if y > maxRounded || y < -maxRounded {
				return instructions[k:]
			}
			y = (y + rounder) - rounder
		case opSinCos:
			if y > maxTableAngle || y < -maxTableAngle {
				return instructions[k:]
			}
			from, r := nearestTableAngle(y)
			y, *at(in.b) = from.turn(r)
		default:
			return instructions[k:]
		}
		*at(in.dst) = y
	}
	return nil
}
