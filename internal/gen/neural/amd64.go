package main

import "fmt"

// x86 writes AVX2 or AVX-512, by the number of lanes.
type x86 struct{ *writer }

// R15 is left alone, since dynamic linking spoils it.
var x86Regs = []string{"AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R13", "R14"}

func newX86(name, suffix string, lanes int) *writer {
	w := &writer{traits: traits{
		name: name, arch: "amd64", suffix: suffix, wordSize: 8, regs: firstRegs(len(x86Regs)),
		vecs: 2 * lanes, lanes: lanes, strip: tileLanes, sums: 8,
	}}
	w.machine = x86{w}
	return w
}

func (m x86) wide() bool { return m.lanes == 16 }

// op writes an instruction, given its operands in Go's order: the destination last.
func (m x86) op(name string, operands ...any) {
	separator := " "
	for _, o := range operands {
		name += separator + m.operand(o)
		separator = ", "
	}
	m.emit("%s", name)
}

func (m x86) operand(o any) string {
	switch o := o.(type) {
	case int:
		return fmt.Sprint("$", o)
	case reg:
		return x86Regs[o]
	case vec:
		if m.wide() {
			return fmt.Sprint("Z", o)
		}
		return ymm(o)
	case addr:
		s := fmt.Sprintf("%d(%s)", o.offset, x86Regs[o.base])
		if o.scale > 0 {
			s += fmt.Sprintf("(%s*%d)", x86Regs[o.index], o.scale)
		}
		return s
	}
	return o.(string)
}

func xmm(v vec) string { return fmt.Sprint("X", v) }
func ymm(v vec) string { return fmt.Sprint("Y", v) }

func (m x86) argument(dst reg, name string, offset int) {
	m.op("MOVQ", fmt.Sprintf("%s+%d(FP)", name, offset), dst)
}
func (m x86) symbol(dst reg, name string) { m.op("LEAQ", "·"+name+"(SB)", dst) }
func (m x86) shiftLeft(r reg, bits int)   { m.op("SHLQ", bits, r) }
func (m x86) loadInt32(dst reg, a addr)   { m.op("MOVLQSX", a, dst) }

func (m x86) address(dst reg, a addr) {
	if a.scale == 0 && a.offset == 0 {
		m.op("MOVQ", a.base, dst)
	} else {
		m.op("LEAQ", a, dst)
	}
}

func (m x86) branch(r reg, c condition, n int, label string) {
	m.op("CMPQ", r, n)
	m.op("J"+string(c), label)
}

func (m x86) ret() {
	m.op("VZEROUPPER")
	m.op("RET")
}

func (m x86) load(dst pack, a addr) {
	for i, v := range dst {
		m.op("VMOVUPS", a.plus(i*m.vecSize()), v)
	}
}

func (m x86) store(a addr, src pack) {
	for i, v := range src {
		m.op("VMOVUPS", v, a.plus(i*m.vecSize()))
	}
}

func (m x86) broadcast(dst pack, a addr) {
	m.op("VBROADCASTSS", a, dst[0])
	for _, v := range dst[1:] {
		m.op("VMOVAPS", dst[0], v)
	}
}

func (m x86) constant(dst pack, a addr) { m.broadcast(dst, a) }

func (m x86) loadQuads(dst vec, a addr, step int) {
	insert := "VINSERTF128"
	if m.wide() {
		insert = "VINSERTF32X4"
	}
	m.op("VMOVUPS", a, xmm(dst))
	for i := 1; i < m.lanes/4; i++ {
		m.op(insert, i, a.plus(i*step), dst, dst)
	}
}

func (m x86) storeSum(a addr, src, scratch vec) {
	if m.wide() {
		m.op("VEXTRACTF64X4", 1, src, ymm(scratch))
		m.op("VADDPS", ymm(scratch), ymm(src), ymm(src))
	}
	s, t := xmm(src), xmm(scratch)
	m.op("VEXTRACTF128", 1, ymm(src), t)
	m.op("VADDPS", t, s, s)
	m.op("VMOVHLPS", s, s, t)
	m.op("VADDPS", t, s, s)
	m.op("VMOVSHDUP", s, t)
	m.op("VADDSS", t, s, s)
	m.op("VMOVSS", s, a)
}

func (m x86) zero(dst vec) { m.op("VXORPS", dst, dst, dst) }

func (m x86) apply(op binary, dst, a, b vec) {
	if op == sub {
		a, b = b, a
	}
	// The maximum and minimum return Go's first operand if either is NaN.
	m.op([]string{add: "VADDPS", sub: "VSUBPS", mul: "VMULPS", atLeast: "VMAXPS", atMost: "VMINPS"}[op], a, b, dst)
}

func (m x86) mulAdd(sum, a, b vec) { m.op("VFMADD231PS", a, b, sum) }

// Predicates of VCMPPS.
const (
	unequalOrNaN = 0x04
	greaterThan  = 0x1e
)

func (m x86) keepIfGreater(dst, v, a, b vec) {
	if m.wide() {
		m.op("VCMPPS", greaterThan, b, a, "K1")
		m.op("VMOVAPS.Z", v, "K1", dst)
	} else {
		m.op("VCMPPS", greaterThan, b, a, dst)
		m.op("VANDPS", v, dst, dst)
	}
}

func (m x86) zip(low, high, a, b vec) {
	m.op("VUNPCKLPS", b, a, low)
	m.op("VUNPCKHPS", b, a, high)
}

func (m x86) divide(a, b, _, _ pack) {
	for i, v := range a {
		m.op("VDIVPS", b[i], v, v)
	}
}

func (m x86) divideByRoot(a, b, _, _ pack) {
	for _, v := range b {
		m.op("VSQRTPS", v, v)
	}
	m.divide(a, b, nil, nil)
}

// addColumn adds the column at weights, times the float at x, to sums.
func (m x86) addColumn(sums pack, x, weights addr) {
	defer m.scope()()
	factor := m.newPack(1)
	m.broadcast(factor, x)
	for i, sum := range sums {
		m.op("VFMADD231PS", weights.plus(i*m.vecSize()), factor[0], sum)
	}
}

func (m x86) addColumns(sums []pack, x, weights, count reg, sparse bool) {
	columnSize := len(sums[0]) * m.vecSize()
	if sparse {
		// With fewer columns, finding the zeros takes longer than it saves.
		m.unless(count, less, 3*line, func() { m.addNonzeroColumns(sums, x, weights, count) })
	}
	for _, n := range []int{inputsPerPass, 1} {
		m.while(count, n, func() {
			for i := range n {
				m.addColumn(sums[i%len(sums)], at(x, i*floatSize), at(weights, i*columnSize))
			}
			m.advance(x, n*floatSize)
			m.advance(weights, n*columnSize)
		})
	}
}

// addColumnsWithAside leaves the columns that do not fill a pass. The last of each pass has a page to itself.
func (m x86) addColumnsWithAside(sums pack, e evaluateRegs) {
	const page, inLine = 4096, inputsPerPass - 1
	columnSize := len(sums) * m.vecSize()
	m.while(e.count, inputsPerPass, func() {
		for i := range inLine {
			m.addColumn(sums, at(e.x, i*floatSize), at(e.weights, i*columnSize))
		}
		m.addColumn(sums, at(e.x, inLine*floatSize), at(*e.aside, 0))
		m.advance(e.x, inputsPerPass*floatSize)
		m.advance(e.weights, inLine*columnSize)
		m.advance(*e.aside, page)
	})
}

// addNonzeroColumns takes 64 columns at a time, and skips those whose factor is 0. Loading the weights is the
// evaluator's limit, so this saves up to half the time of a layer that follows a rectifier. It leaves count at 0 or less.
func (m x86) addNonzeroColumns(sums []pack, x, weights, count reg) {
	const chunk = 64
	columnSize := len(sums[0]) * m.vecSize()
	mask, index, column, end := m.newReg(), m.newReg(), m.newReg(), m.newReg()
	zero, flags := m.zeros(1)[0], m.newPack(1)[0]
	m.op("IMUL3Q", columnSize, count, end)
	m.advanceBy(end, weights)

	nextChunk, nextColumn, done := m.newLabel("chunk"), m.newLabel("column"), m.newLabel("done")
	m.place(nextChunk)
	m.op("XORL", mask, mask)
	for i := 0; i < chunk; i += m.lanes {
		if m.wide() {
			m.op("VCMPPS", unequalOrNaN, at(x, i*floatSize), zero, "K1")
			m.op("KMOVW", "K1", index)
		} else {
			m.op("VCMPPS", unequalOrNaN, at(x, i*floatSize), zero, flags)
			m.op("VMOVMSKPS", flags, index)
		}
		m.shiftLeft(index, i)
		m.op("ORQ", index, mask)
	}
	// A last, short chunk has read past the inputs, at most into the weights that follow the units.
	m.unless(count, notLess, chunk, func() { m.op("BZHIQ", count, mask, mask) })
	m.place(nextColumn)
	for _, set := range sums {
		m.op("TZCNTQ", mask, index)
		m.op("JCS", done)
		m.op("BLSRQ", mask, mask)
		m.op("IMUL3Q", columnSize, index, column)
		m.op("ADDQ", weights, column)
		m.addColumn(set, addr{base: x, index: index, scale: floatSize}, at(column, 0))
	}
	m.jump(nextColumn)
	m.place(done)
	m.advance(x, chunk*floatSize)
	m.advance(weights, chunk*columnSize)
	m.advance(count, -chunk)
	m.branch(count, greater, 0, nextChunk)
	m.move(weights, end)
}
