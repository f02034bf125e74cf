package main

// neon64 writes arm64.
type neon64 struct{ neon }

func newNEON64() *writer {
	w := &writer{traits: traits{
		name: "neon", arch: "arm64", suffix: "NEON", wordSize: 8, regs: firstRegs(16), vecs: 32, lanes: 4, strip: tileLanes, sums: 16,
	}}
	m := &neon64{neon{writer: w, moveOp: "MOVD", scratch: 16}}
	m.mulAddByLane = func(sum, a, b vec, lane int) {
		bits := 0x4f801000 | uint32(lane&1)<<21 | uint32(lane>>1)<<11
		m.word(bits|operands(sum, a, b), "fmla v%d.4s, v%d.4s, v%d.s[%d]", sum, a, b, lane)
	}
	m.estimateInverse = func(dst, b vec) { m.word(0x4ea1d800|operands(dst, b, 0), "frecpe v%d.4s, v%d.4s", dst, b) }
	m.correction = func(dst, a, b vec) { m.op(0x4e20fc00, "frecps", dst, a, b) }
	w.machine = m
	return w
}

// operands returns the fields Rd, Rn and Rm.
func operands[R reg | vec](d vec, n R, m vec) uint32 { return uint32(d) | uint32(n)<<5 | uint32(m)<<16 }

func (m *neon64) op(bits uint32, name string, dst, a, b vec) {
	m.word(bits|operands(dst, a, b), "%s v%d.4s, v%d.4s, v%d.4s", name, dst, a, b)
}

func (m *neon64) shiftLeft(r reg, bits int) { m.emit("LSL $%d, R%d", bits, r) }
func (m *neon64) load(dst pack, a addr)     { m.transfer("ld", 1<<22, dst, a) }
func (m *neon64) store(a addr, src pack)    { m.transfer("st", 0, src, a) }

func (m *neon64) transfer(name string, direction uint32, p pack, a addr) {
	for ; len(p) >= 2; p, a = p[2:], a.plus(32) {
		bits := 0xad000000 | direction | uint32(a.offset/16)<<15 | uint32(p[1])<<10
		m.word(bits|operands(p[0], a.base, 0), "%sp q%d, q%d, [x%d, #%d]", name, p[0], p[1], a.base, a.offset)
	}
	if len(p) == 1 {
		bits := 0x3d800000 | direction | uint32(a.offset/16)<<10
		m.word(bits|operands(p[0], a.base, 0), "%sr q%d, [x%d, #%d]", name, p[0], a.base, a.offset)
	}
}

func (m *neon64) broadcast(dst pack, a addr) {
	pointer := m.pointer(a)
	for _, v := range dst {
		m.word(0x4d40c800|operands(v, pointer, 0), "ld1r {v%d.4s}, [x%d]", v, pointer)
	}
}

// constant takes plain loads, since a broadcast or a move would take a multiplier's turn.
func (m *neon64) constant(dst pack, a addr) {
	for _, v := range dst {
		m.load(pack{v}, a)
	}
}

func (m *neon64) storeSum(a addr, src, _ vec) {
	for range 2 {
		m.op(0x6e20d400, "faddp", src, src, src)
	}
	pointer := m.pointer(a)
	m.word(0xbd000000|operands(src, pointer, 0), "str s%d, [x%d]", src, pointer)
}

func (m *neon64) zero(dst vec) { m.word(0x6f00e400|uint32(dst), "movi v%d.2d, #0", dst) }

func (m *neon64) apply(op binary, dst, a, b vec) {
	m.op([]uint32{add: 0x4e20d400, sub: 0x4ea0d400, mul: 0x6e20dc00, atLeast: 0x4e20f400, atMost: 0x4ea0f400}[op],
		"f"+armNames[op], dst, a, b)
}

func (m *neon64) mulAdd(sum, a, b vec) { m.op(0x4e20cc00, "fmla", sum, a, b) }

func (m *neon64) keepIfGreater(dst, v, a, b vec) {
	m.op(0x6ea0e400, "fcmgt", dst, a, b)
	m.word(0x4e201c00|operands(dst, dst, v), "and v%d.16b, v%d.16b, v%d.16b", dst, dst, v)
}

func (m *neon64) zip(low, high, a, b vec) {
	m.op(0x4e803800, "zip1", low, a, b)
	m.op(0x4e807800, "zip2", high, a, b)
}

func (m *neon64) divideByRoot(a, b, _, _ pack) {
	for _, v := range b {
		m.word(0x6ea1f800|operands(v, v, 0), "fsqrt v%d.4s, v%d.4s", v, v)
	}
	for i, v := range a {
		m.op(0x6e20fc00, "fdiv", v, v, b[i])
	}
}
