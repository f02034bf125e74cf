package main

import "slices"

type activation string

const (
	relu activation = "ReLU"
	tanh activation = "Tanh"
	silu activation = "SiLU"
)

var activations = []activation{relu, tanh, silu}

// Places in package nn's activationFactors.
const (
	one = iota
	half
	tanhLimit
	minusTanhLimit
	numerator                   // 4 coefficients, the highest power first
	denominator = numerator + 4 // the same, after a leading 1
)

// factorSize is the bytes from one place to the next.
const factorSize = 4 * floatSize

func (w *writer) activationFactor(factors reg, place int) pack {
	return w.factor(factors, place*factorSize/floatSize)
}

func (w *writer) activationFactors() reg {
	r := w.newReg()
	w.symbol(r, "activationFactors")
	return r
}

// activateInPlace applies a to any number of vectors, as many at a time as the free registers allow.
func (w *writer) activateInPlace(a activation, values pack, factors reg) {
	defer w.scope()()
	if a == relu {
		w.each(atLeast, values, values, w.zeros(1))
		return
	}
	for z := range slices.Chunk(values, min(4, w.freeVecs()/4)) {
		free := w.scope()
		if a == tanh {
			w.tanh(z, z, factors)
		} else {
			w.silu(z, w.newPack(len(z)), factors)
		}
		free()
	}
}

// activate applies a to the slice y, and records its slope.
func (w *writer) activate(a activation) {
	factors := w.activationFactors()
	ones, zero := w.activationFactor(factors, one), w.zeros(1)
	w.sweep([]string{"y", "slope"}, func(n int, s []addr) {
		y, slope := w.loaded(n, s[0]), w.newPack(n)
		switch a {
		case relu:
			w.keepEachIfGreater(slope, ones, y, zero)
			w.each(atLeast, y, y, zero)
		case tanh:
			w.tanh(y, y, factors)
			w.each(mul, slope, y, y)
			w.each(sub, slope, ones, slope)
		case silu:
			t := w.newPack(n)
			w.silu(y, t, factors)
			w.each(add, slope, ones, t)
			w.each(sub, t, ones, t)
			w.mulAddEach(slope, y, t)
			w.each(mul, slope, slope, w.activationFactor(factors, half))
		}
		w.store(s[0], y)
		w.store(s[1], slope)
	})
}

// silu turns z into h + h·t, where h = z/2, and sets t = tanh(h).
func (w *writer) silu(z, t pack, factors reg) {
	w.constant(t[:1], at(factors, half*factorSize))
	w.each(mul, z, z, t[:1])
	w.tanh(t, z, factors)
	w.mulAddEach(z, z, t)
}

// tanh sets dst = x·P(x²)/Q(x²), where x is z clamped.
func (w *writer) tanh(dst, z pack, factors reg) {
	defer w.scope()()
	square, a, b := w.newPack(len(z)), w.newPack(len(z)), w.newPack(len(z))
	w.constant(a[:1], at(factors, tanhLimit*factorSize))
	w.constant(b[:1], at(factors, minusTanhLimit*factorSize))
	w.each(atMost, dst, z, a[:1])
	w.each(atLeast, dst, dst, b[:1])
	w.each(mul, square, dst, dst)
	// Horner's rule, on from value. Each sum starts as its coefficient, so two packs take turns.
	horner := func(value pack, from int) pack {
		for i := range 3 {
			w.constant(b, at(factors, (from+i)*factorSize))
			w.mulAddEach(b, value, square)
			value, a, b = b, b, a
		}
		return value
	}
	w.constant(a[:1], at(factors, numerator*factorSize))
	w.each(mul, dst, dst, horner(a[:1], numerator+1))
	w.constant(b[:1], at(factors, denominator*factorSize))
	w.each(add, a, square, b[:1])
	q := horner(a, denominator+1)
	w.divide(dst, q, square, b)
}
