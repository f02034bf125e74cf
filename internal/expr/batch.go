package expr

import "math"

// Lanes is the number of independent problems in a Batch.
const Lanes = 32

// A Lane holds one value for each problem of a Batch.
type Lane = [Lanes]float64

// A Batch runs a program on Lanes sets of inputs at once. It serves one goroutine.
type Batch struct {
	// In and Out follow Compile's groups, and are views of the machine's memory.
	In, Out [][]Lane

	code    *code
	memory  []Lane
	callers []*caller
}

// NewBatch returns a machine whose inputs are 0.
func (p *Program) NewBatch() *Batch {
	b := &Batch{code: p.code, memory: make([]Lane, p.code.slots), callers: p.code.newCallers()}
	for i, c := range p.code.constants {
		for l := range Lanes {
			b.memory[i][l] = c
		}
	}
	b.In, b.Out = views(p, b.memory[len(p.code.constants):])
	return b
}

// Run sets Out from In. It does not allocate, unless a Func does.
func (b *Batch) Run() {
	for _, in := range b.code.instructions {
		b.execute(in)
	}
}

// execute runs one instruction in plain Go.
func (b *Batch) execute(in instruction) {
	if in.op == opCall {
		for l := range Lanes {
			b.code.calls[in.a].run(b.callers[in.a], func(slot int32) *float64 { return &b.memory[slot][l] })
		}
		return
	}
	dst, x, y, z := &b.memory[in.dst], &b.memory[in.a], &b.memory[in.b], &b.memory[in.c]
	switch in.op {
	case opCopy:
		*dst = *x
	case opAdd:
		for l := range dst {
			dst[l] = x[l] + y[l]
		}
	case opSub:
		for l := range dst {
			dst[l] = x[l] - y[l]
		}
	case opMul:
		for l := range dst {
			dst[l] = x[l] * y[l]
		}
	case opMulAdd:
		for l := range dst {
			dst[l] = x[l]*y[l] + z[l]
		}
	case opMulSub:
		for l := range dst {
			dst[l] = x[l]*y[l] - z[l]
		}
	case opSubMul:
		for l := range dst {
			dst[l] = z[l] - x[l]*y[l]
		}
	case opSinCos:
		for l := range dst {
			dst[l], y[l] = math.Sincos(x[l])
		}
	default:
		eval := ops[in.op].eval
		for l := range dst {
			dst[l] = eval(x[l], y[l], z[l])
		}
	}
}
