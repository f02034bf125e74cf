package main

import "fmt"

// neon32 writes ARMv7. It keeps to the first NEON, which has no fused multiply-add and no division.
type neon32 struct{ neon }

func newNEON32() *writer {
	w := &writer{traits: traits{
		name: "neon", arch: "arm", suffix: "NEON", wordSize: 4, regs: []reg{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12}, // R10 is the goroutine
		vecs: 16, lanes: 4, strip: line, sums: 8,
	}}
	m := &neon32{neon{writer: w, moveOp: "MOVW", scratch: 11}}
	m.mulAddByLane = func(sum, a, b vec, lane int) {
		d := 2*quad(b) + lane/2
		m.word(0xf3a00140|fields(sum, a)|uint32(d|lane%2<<5), "vmla.f32 q%d, q%d, d%d[%d]", quad(sum), quad(a), d, lane%2)
	}
	m.estimateInverse = func(dst, b vec) { m.unary(0xf3bb0540, "vrecpe.f32", dst, b) }
	m.correction = func(dst, a, b vec) { m.op(0xf2000f50, "vrecps.f32", dst, a, b) }
	w.machine = m
	return w
}

// quad returns v's Q register. Only Q0 to Q7 can multiply by lane, so those come second, after a block's sums.
func quad(v vec) int { return int(v) ^ 8 }

// field returns v's number as a D register, split into four low bits and one high bit.
func field(v vec, low, high int) uint32 { return uint32(2*quad(v)%16<<low | quad(v)/8<<high) }

// fields returns the fields Vd and Vn.
func fields(d, n vec) uint32 { return field(d, 12, 22) | field(n, 16, 7) }

func (m *neon32) op(bits uint32, name string, dst, a, b vec) {
	m.word(bits|fields(dst, a)|field(b, 0, 5), "%s q%d, q%d, q%d", name, quad(dst), quad(a), quad(b))
}

func (m *neon32) unary(bits uint32, name string, dst, a vec) {
	m.word(bits|field(dst, 12, 22)|field(a, 0, 5), "%s q%d, q%d", name, quad(dst), quad(a))
}

func (m *neon32) shiftLeft(r reg, bits int) { m.emit("SLL $%d, R%d", bits, r) }
func (m *neon32) load(dst pack, a addr)     { m.transferAll("vld1", dst, a) }
func (m *neon32) store(a addr, src pack)    { m.transferAll("vst1", src, a) }

func (m *neon32) transferAll(name string, p pack, a addr) {
	if len(p) == 1 {
		m.transfer(name, p, m.pointer(a), false)
		return
	}
	m.address(m.scratch, a)
	for len(p) > 0 {
		n := 1
		if len(p) > 1 && quad(p[1]) == quad(p[0])+1 {
			n = 2
		}
		m.transfer(name, p[:n], m.scratch, true)
		p = p[n:]
	}
}

// transfer loads or stores one vector, or two in neighbouring registers.
func (m *neon32) transfer(name string, p pack, pointer reg, advance bool) {
	bits := map[string]uint32{"vld1": 0xf420008d, "vst1": 0xf400008d}[name] | []uint32{1: 0xa00, 2: 0x200}[len(p)]
	first, suffix := 2*quad(p[0]), "!"
	if !advance {
		bits, suffix = bits|2, ""
	}
	m.word(bits|field(p[0], 12, 22)|uint32(pointer)<<16, "%s.32 {d%d-d%d}, [r%d]%s", name, first, first+2*len(p)-1, pointer, suffix)
}

func (m *neon32) broadcast(dst pack, a addr) {
	pointer := m.pointer(a)
	for _, v := range dst {
		m.word(0xf4a00caf|field(v, 12, 22)|uint32(pointer)<<16, "vld1.32 {d%d[], d%d[]}, [r%d]", 2*quad(v), 2*quad(v)+1, pointer)
	}
}

func (m *neon32) constant(dst pack, a addr) { m.broadcast(dst, a) }

func (m *neon32) storeSum(a addr, src, _ vec) {
	d := 2 * quad(src)
	for _, high := range []int{1, 0} {
		m.word(0xf3000d00|fields(src, src)|field(src, 0, 5)|uint32(high), "vpadd.f32 d%d, d%d, d%d", d, d, d+high)
	}
	pointer := m.pointer(a)
	m.word(0xf480080f|field(src, 12, 22)|uint32(pointer)<<16, "vst1.32 {d%d[0]}, [r%d]", d, pointer)
}

func (m *neon32) zero(dst vec) { m.op(0xf3000150, "veor", dst, dst, dst) }

func (m *neon32) apply(op binary, dst, a, b vec) {
	m.op([]uint32{add: 0xf2000d40, sub: 0xf2200d40, mul: 0xf3000d50, atLeast: 0xf2000f40, atMost: 0xf2200f40}[op],
		fmt.Sprintf("v%s.f32", armNames[op]), dst, a, b)
}

func (m *neon32) mulAdd(sum, a, b vec) { m.op(0xf2000d50, "vmla.f32", sum, a, b) }

func (m *neon32) keepIfGreater(dst, v, a, b vec) {
	m.op(0xf3200e40, "vcgt.f32", dst, a, b)
	m.op(0xf2000150, "vand", dst, dst, v)
}

func (m *neon32) zip(low, high, a, b vec) {
	m.op(0xf2200150, "vorr", low, a, a)
	m.op(0xf2200150, "vorr", high, b, b)
	m.unary(0xf3ba01c0, "vzip.32", low, high)
}

// divideByRoot refines an 8-bit estimate by two of Newton's steps.
func (m *neon32) divideByRoot(a, b, inverse, step pack) {
	for i := range a {
		m.unary(0xf3bb05c0, "vrsqrte.f32", inverse[i], b[i])
	}
	for range 2 {
		m.each(mul, step, b, inverse)
		for i := range a {
			m.op(0xf2200f50, "vrsqrts.f32", step[i], step[i], inverse[i])
		}
		m.each(mul, inverse, inverse, step)
	}
	m.each(mul, a, a, inverse)
}
