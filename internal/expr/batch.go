package expr

import (
	"math"
	"unsafe"
)

// Lanes is the number of independent problems in a Batch.
const Lanes = 32

// A Lane holds one value for each problem of a Batch.
type Lane = [Lanes]float64

// A Batch runs a program on Lanes sets of inputs at once. It serves one goroutine.
type Batch struct {
	// In and Out follow Compile's groups, and are views of the machine's memory.
	In, Out [][]Lane

	code    *code
	stages  []stage // nil without vector kernels
	memory  []Lane
	callers []*caller
}

// A stage is a stretch of vector code, and then an instruction that has no kernel.
type stage struct {
	words []uint32
	then  *instruction // nil at the end
}

// NewBatch returns a machine whose inputs are 0. With vector kernels it takes
// magnitudes below 1e-307 for 0, and its sine and cosine are good to 1e-15 in
// absolute terms, for angles up to 1e15.
func (p *Program) NewBatch() *Batch {
	if hasVectors {
		return p.newBatch(p.vector())
	}
	return p.newBatch(p.plain(), nil)
}

func (p *Program) newBatch(c *code, stages []stage) *Batch {
	b := &Batch{code: c, stages: stages, memory: alignedLanes(c.slots), callers: c.newCallers()}
	for i, v := range c.constants {
		for l := range Lanes {
			b.memory[i][l] = v
		}
	}
	b.In, b.Out = views(p, b.memory[len(c.constants):])
	return b
}

// alignedLanes returns n lanes that start on a cache line.
func alignedLanes(n int) []Lane {
	const line = 64
	start := unsafe.Pointer(&make([]Lane, n+1)[0])
	return unsafe.Slice((*Lane)(unsafe.Add(start, -uintptr(start)%line)), n)
}

// Run sets Out from In. It does not allocate, unless a Func does.
func (b *Batch) Run() {
	if b.stages == nil {
		for _, in := range b.code.instructions {
			b.execute(in)
		}
	}
	for _, s := range b.stages {
		interpret(&s.words[0], unsafe.SliceData(b.memory), unsafe.SliceData(b.code.constants))
		if s.then != nil {
			b.execute(*s.then)
		}
	}
}

// execute runs one instruction in plain Go.
func (b *Batch) execute(in instruction) {
	if in.op == opCall {
		flat := unsafe.Slice(&b.memory[0][0], len(b.memory)*Lanes)
		for l := range Lanes {
			b.code.calls[in.a].run(b.callers[in.a], flat[l:], Lanes)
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
