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
	s := &Scalar{code: p.code, memory: make([]float64, p.code.slots), callers: p.code.newCallers()}
	constants := copy(s.memory, p.code.constants)
	s.In, s.Out = views(p, s.memory[constants:])
	return s
}

// Run sets Out from In. It does not allocate or block, unless a Func does.
func (s *Scalar) Run() {
	// The compiler made every slot number, so none needs a bounds check.
	base := unsafe.Pointer(unsafe.SliceData(s.memory))
	at := func(slot int32) *float64 { return (*float64)(unsafe.Add(base, 8*int(slot))) }
	instructions := s.code.instructions
	for k := range instructions {
		in := &instructions[k]
		var y float64
		switch in.op {
		case opCopy:
			y = *at(in.a)
		case opAdd:
			y = *at(in.a) + *at(in.b)
		case opSub:
			y = *at(in.a) - *at(in.b)
		case opMul:
			y = *at(in.a) * *at(in.b)
		case opDiv:
			y = *at(in.a) / *at(in.b)
		case opMulAdd:
			y = *at(in.a)**at(in.b) + *at(in.c)
		case opMulSub:
			y = *at(in.a)**at(in.b) - *at(in.c)
		case opSubMul:
			y = *at(in.c) - *at(in.a)**at(in.b)
		case opSinCos:
			y, *at(in.b) = math.Sincos(*at(in.a))
		case opCall:
			s.call(in.a)
			continue
		default:
			y = ops[in.op].eval(*at(in.a), *at(in.b), *at(in.c))
		}
		*at(in.dst) = y
	}
}

func (s *Scalar) call(i int32) {
	s.code.calls[i].run(s.callers[i], func(slot int32) *float64 { return &s.memory[slot] })
}
