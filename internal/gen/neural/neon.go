package main

import (
	"fmt"
	"slices"
)

// neon holds what the 32-bit and 64-bit ARM back ends share. Go's assemblers know almost no vector float
// instructions for either, so those are written as words, each with its standard spelling in a comment.
type neon struct {
	*writer
	moveOp  string // the mnemonic that moves a whole register
	scratch reg

	// mulAddByLane adds a times one lane of b to sum.
	mulAddByLane func(sum, a, b vec, lane int)
	// estimateInverse gives 1/b to 8 bits, and correction gives 2 − a·b.
	estimateInverse func(dst, b vec)
	correction      func(dst, a, b vec)
}

var armNames = []string{add: "add", sub: "sub", mul: "mul", atLeast: "max", atMost: "min"}

func (m neon) word(bits uint32, format string, args ...any) {
	m.emit("WORD $0x%08x // %s", bits, fmt.Sprintf(format, args...))
}

func (m neon) argument(dst reg, name string, offset int) {
	m.emit("%s %s+%d(FP), R%d", m.moveOp, name, offset, dst)
}
func (m neon) symbol(dst reg, name string) { m.emit("%s $·%s(SB), R%d", m.moveOp, name, dst) }
func (m neon) loadInt32(dst reg, a addr)   { m.emit("MOVW %d(R%d), R%d", a.offset, a.base, dst) }
func (m neon) ret()                        { m.emit("RET") }

func (m neon) address(dst reg, a addr) {
	switch {
	case a.scale > 0 && a.offset != 0:
		panic("an ARM address has an index or an offset, not both")
	case a.scale > 1:
		m.emit("ADD R%d<<%d, R%d, R%d", a.index, a.scale/2, a.base, dst)
	case a.scale == 1:
		m.emit("ADD R%d, R%d, R%d", a.index, a.base, dst)
	case a.offset > 0:
		m.emit("ADD $%d, R%d, R%d", a.offset, a.base, dst)
	case a.offset < 0:
		m.emit("SUB $%d, R%d, R%d", -a.offset, a.base, dst)
	default:
		m.emit("%s R%d, R%d", m.moveOp, a.base, dst)
	}
}

// pointer returns a register that holds a, for instructions that take no offset.
func (m neon) pointer(a addr) reg {
	if a.scale == 0 && a.offset == 0 {
		return a.base
	}
	m.address(m.scratch, a)
	return m.scratch
}

func (m neon) branch(r reg, c condition, n int, label string) {
	m.emit("CMP $%d, R%d", n, r)
	m.emit("B%s %s", c, label)
}

func (m neon) loadQuads(dst vec, a addr, _ int) { m.load(pack{dst}, a) }

// divide refines an estimate by two of Newton's steps. ARMv7 has no division, and arm64's is not pipelined.
func (m neon) divide(a, b, inverse, step pack) {
	for i := range a {
		m.estimateInverse(inverse[i], b[i])
	}
	for range 2 {
		for i := range a {
			m.correction(step[i], b[i], inverse[i])
		}
		m.each(mul, inverse, inverse, step)
	}
	m.each(mul, a, a, inverse)
}

// addColumns loads as many weights as there are free registers before it uses the first. A Cortex-A53 runs in
// order, and stalls at every change from multiplying to loading; larger cores do not mind.
func (m neon) addColumns(sums []pack, x, weights, count reg, _ bool) {
	width := len(sums[0])
	m.while(count, inputsPerPass, func() {
		inputs := m.loaded(1, at(x, 0))[0]
		batch, total := m.newPack(m.freeVecs()/2*2), inputsPerPass*width
		for first := 0; first < total; first += len(batch) {
			part := batch[:min(len(batch), total-first)]
			m.load(part, at(weights, first*m.vecSize()))
			for i, v := range part {
				input, j := (first+i)/width, (first+i)%width
				m.mulAddByLane(sums[input%len(sums)][j], v, inputs, input)
			}
		}
		m.advance(x, inputsPerPass*floatSize)
		m.advance(weights, total*m.vecSize())
	})
	m.while(count, 1, func() {
		input, column := m.newPack(1), m.newPack(4)
		m.broadcast(input, at(x, 0))
		m.advance(x, floatSize)
		for part := range slices.Chunk(sums[0], len(column)) {
			m.load(column, at(weights, 0))
			m.advance(weights, len(column)*m.vecSize())
			m.mulAddEach(part, column, input)
		}
	})
}
