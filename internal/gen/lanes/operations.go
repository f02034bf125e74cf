package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An operation has a kernel for each of its forms, which give the kinds of its
// operands. Operands that commute come in the order a, m, c.
type operation struct {
	name  string // of the op in package expr, but for Leave and Store
	forms string
	setUp func()
	emit  emitter
}

// An emitter computes y, one vector of the accumulator, which may also be among a, b and c.
type emitter func(y, a, b, c operand.Op)

type instruction func(...operand.Op)

const (
	commuting = "aa am ac mm mc"
	ordered   = commuting + " ma ca cm"
	fused     = "aaa aam aac ama amm amc aca acm acc mma mmm mmc mca mcm mcc"
	selecting = "aam aac ama amm amc aca acm acc mam mac mma mmm mmc mca mcm mcc maa aaa"
)

// first and second hold what an operation's setUp loaded.
var first, second = reg.Y13, reg.Y14

const (
	mantissaBits = 52
	exponentBias = 1023
	// Added to a small integer, this leaves it in the low bits of a float64.
	integerShift = 1 << mantissaBits
)

var operations = []operation{
	{"Leave", "a", nil, nil},
	{"Store", "m", nil, func(y, a, _, _ operand.Op) { build.VMOVAPD(y, a) }},
	{"Copy", "m c", nil, func(y, a, _, _ operand.Op) { build.VMOVAPD(a, y) }},
	{"Add", commuting, nil, binary(build.VADDPD)},
	{"Mul", commuting, nil, binary(build.VMULPD)},
	{"MulAdd", fused, nil, fuse(build.VFMADD132PD, build.VFMADD213PD, build.VFMADD231PD)},
	{"MulSub", fused, nil, fuse(build.VFMSUB132PD, build.VFMSUB213PD, build.VFMSUB231PD)},
	{"SubMul", fused, nil, fuse(build.VFNMADD132PD, build.VFNMADD213PD, build.VFNMADD231PD)},
	{"Sub", ordered, nil, binary(build.VSUBPD)},
	{"Div", ordered, nil, binary(build.VDIVPD)},
	{"Min", commuting, nil, extreme(build.VMINPD)},
	{"Max", commuting, nil, extreme(build.VMAXPD)},
	{"Select", selecting, load(0), func(y, cond, a, b operand.Op) {
		const lessThan = 0x11 // false for NaN
		build.VCMPPD(operand.U8(lessThan), cond, first, spare)
		build.VBLENDVPD(spare, a, inRegister(b), y)
	}},
	{"Neg", "a m", load(1 << 63), func(y, a, _, _ operand.Op) { build.VXORPD(a, first, y) }},
	{"Abs", "a m", load(1 << 63), func(y, a, _, _ operand.Op) { build.VANDNPD(a, first, y) }},
	{"Sqrt", "a m", nil, func(y, a, _, _ operand.Op) { build.VSQRTPD(a, y) }},
	{"Round", "a m", nil, func(y, a, _, _ operand.Op) {
		const toEven = 8
		build.VROUNDPD(operand.U8(toEven), a, y)
	}},
	{"Pow2", "a m", load(math.Float64bits(integerShift + exponentBias)), func(y, a, _, _ operand.Op) {
		build.VADDPD(a, first, y)
		build.VPSLLQ(operand.U8(mantissaBits), y, y)
	}},
	{"Exponent", "a m", load(math.Float64bits(integerShift), math.Float64bits(integerShift+exponentBias)), func(y, a, _, _ operand.Op) {
		build.VPSRLQ(operand.U8(mantissaBits), inRegister(a), y)
		build.VORPD(first, y, y)
		build.VSUBPD(second, y, y)
	}},
	{"Mantissa", "a m", load(1<<mantissaBits-1, math.Float64bits(1)), func(y, a, _, _ operand.Op) {
		build.VANDPD(a, first, y)
		build.VORPD(second, y, y)
	}},
}

// load fills first and second with bit patterns.
func load(patterns ...uint64) func() {
	return func() {
		for i, bits := range patterns {
			y := []reg.VecPhysical{first, second}[i]
			build.MOVQ(operand.U64(bits), reg.RAX)
			build.VMOVQ(reg.RAX, y.AsX())
			build.VBROADCASTSD(y.AsX(), y)
		}
	}
}

func inRegister(x operand.Op) operand.Op {
	if !operand.IsMem(x) {
		return x
	}
	build.VMOVAPD(x, temporary)
	return temporary
}

func binary(f instruction) emitter {
	return func(y, a, b, _ operand.Op) { f(b, inRegister(a), y) }
}

// fuse picks the encoding of a multiply-add that overwrites y.
func fuse(f132, f213, f231 instruction) emitter {
	return func(y, a, b, c operand.Op) {
		if c == y {
			if operand.IsMem(a) {
				a, b = b, a
			}
			f231(b, inRegister(a), y)
			return
		}
		if a != y {
			build.VMOVAPD(a, y)
		}
		if operand.IsMem(b) {
			f132(b, inRegister(c), y)
		} else {
			f213(c, b, y)
		}
	}
}

// extreme makes a minimum or maximum keep NaN. The instruction returns its last
// source if either is NaN, so it runs in both orders, unless b is a constant.
func extreme(f instruction) emitter {
	return func(y, a, b, _ operand.Op) {
		if b == broadcasts[1] {
			f(a, b, y)
			return
		}
		build.VMOVAPD(b, spare)
		a = inRegister(a)
		f(a, spare, first)
		f(spare, a, y)
		build.VORPD(first, y, y)
	}
}
