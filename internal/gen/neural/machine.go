package main

import (
	"fmt"
	"strings"
)

type (
	// A reg is an integer register, and a vec a vector register, by number.
	reg int
	vec int
	// A pack is several vectors that go through the same steps, interleaved so that their latencies overlap.
	pack []vec
)

// An addr is base + scale·index + offset, in bytes. The scale is 0, 1, 2 or 4.
type addr struct {
	base, index   reg
	scale, offset int
}

func at(base reg, offset int) addr { return addr{base: base, offset: offset} }

func (a addr) plus(offset int) addr {
	a.offset += offset
	return a
}

// A binary is an operation on two vectors.
type binary int

const (
	add binary = iota
	sub
	mul
	atLeast // the maximum; a NaN in the first operand survives
	atMost  // the minimum, likewise
	replace // the second operand; it takes no instruction
)

// A condition compares signed integers. Its value is the suffix of an ARM branch.
type condition string

const (
	less     condition = "LT"
	notLess  condition = "GE"
	greater  condition = "GT"
	equal    condition = "EQ"
	notEqual condition = "NE"
)

const (
	floatSize = 4
	line      = 16 // floats; as in package nn, the unit of every slice's length
	tileLanes = 32
)

// traits describe an instruction set.
type traits struct {
	name, arch  string // as nn.Kernel and GOARCH spell them
	suffix      string // of its functions
	wordSize    int
	regs        []reg // integer registers, apart from the back end's own scratch
	vecs, lanes int
	strip       int // the most columns in a product
	sums        int // independent sums that keep the multipliers busy, and fit in the registers
}

func firstRegs(n int) (regs []reg) {
	for r := range reg(n) {
		regs = append(regs, r)
	}
	return regs
}

func (t traits) vecSize() int { return t.lanes * floatSize }

// A machine writes the instructions of one instruction set. Destinations come first.
type machine interface {
	argument(dst reg, name string, offset int)
	symbol(dst reg, name string)
	address(dst reg, a addr)
	shiftLeft(r reg, bits int)
	loadInt32(dst reg, a addr)
	branch(r reg, c condition, n int, label string)
	ret()

	load(dst pack, a addr) // consecutive vectors
	store(a addr, src pack)
	broadcast(dst pack, a addr)          // one float, to every lane of every vector
	constant(dst pack, a addr)           // the same, for a float that is stored four times
	loadQuads(dst vec, a addr, step int) // groups of four floats, step bytes apart
	storeSum(a addr, src, scratch vec)   // the sum of the lanes; spoils src
	zero(dst vec)
	apply(op binary, dst, a, b vec)
	mulAdd(sum, a, b vec)
	keepIfGreater(dst, v, a, b vec)             // v where a > b, else 0; dst is not v
	zip(low, high, a, b vec)                    // interleaves the floats of each group of four
	divide(a, b, scratch1, scratch2 pack)       // a /= b; spoils b
	divideByRoot(a, b, scratch1, scratch2 pack) // a /= √b; spoils b

	// addColumns adds count columns of weights, each times the next float at x, to any of the sets of sums.
	// It moves weights past them, and spoils x and count.
	// Where sparse is set, about half of the floats are 0.
	addColumns(sums []pack, x, weights, count reg, sparse bool)
}

// A writer builds a file of assembly, and hands out registers.
type writer struct {
	machine
	traits
	text               strings.Builder
	usedRegs, usedVecs int
	labels             int
	args               map[string]int  // the present function's, with their offsets
	declarations       strings.Builder // in Go
}

func (w *writer) emit(format string, args ...any) { fmt.Fprintf(&w.text, "\t"+format+"\n", args...) }

// function writes a function with the given Go parameters, which are slices and ints.
func (w *writer) function(name, params string, body func()) string {
	w.args, w.labels = map[string]int{}, 0
	size := 0
	var names []string
	for param := range strings.SplitSeq(params, ", ") {
		name, kind, typed := strings.Cut(param, " ")
		if names = append(names, name); !typed {
			continue
		}
		for _, name := range names {
			if kind == "int" {
				w.args[name] = size
				size += w.wordSize
			} else {
				w.args[name+"_base"], w.args[name+"_len"] = size, size+w.wordSize
				size += 3 * w.wordSize
			}
		}
		names = nil
	}
	name += w.suffix
	declaration := fmt.Sprintf("func %s(%s)", name, params)
	fmt.Fprintf(&w.declarations, "\n//go:noescape\n%s\n", declaration)
	fmt.Fprintf(&w.text, "\n// %s\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", declaration, name, size)
	defer w.scope()()
	body()
	w.ret()
	return name
}

// scope returns a function that frees the registers taken since.
func (w *writer) scope() func() {
	regs, vecs := w.usedRegs, w.usedVecs
	return func() { w.usedRegs, w.usedVecs = regs, vecs }
}

func (w *writer) newReg() reg {
	if w.usedRegs++; w.usedRegs > len(w.regs) {
		panic(w.suffix + ": out of integer registers")
	}
	return w.regs[w.usedRegs-1]
}

func (w *writer) newPack(n int) pack {
	p := make(pack, n)
	for i := range p {
		p[i] = vec(w.usedVecs + i)
	}
	if w.usedVecs += n; w.usedVecs > w.vecs {
		panic(w.suffix + ": out of vector registers")
	}
	return p
}

func (w *writer) freeVecs() int { return w.vecs - w.usedVecs }

// arg loads an int, or a slice's name_base or name_len, into a new register.
func (w *writer) arg(name string) reg {
	r := w.newReg()
	w.argument(r, name, w.args[name])
	return r
}

// loaded returns n new vectors from memory.
func (w *writer) loaded(n int, a addr) pack {
	p := w.newPack(n)
	w.load(p, a)
	return p
}

// factor returns a new vector with float i of a table in every lane.
func (w *writer) factor(table reg, i int) pack {
	p := w.newPack(1)
	w.broadcast(p, at(table, i*floatSize))
	return p
}

// zeros returns n new vectors of zeros.
func (w *writer) zeros(n int) pack {
	p := w.newPack(n)
	for _, v := range p {
		w.zero(v)
	}
	return p
}

// cyclic returns vector i, where a shorter pack repeats to match a longer one.
func (p pack) cyclic(i int) vec { return p[i%len(p)] }

func (w *writer) each(op binary, dst, a, b pack) {
	for i, v := range dst {
		w.apply(op, v, a.cyclic(i), b.cyclic(i))
	}
}

func (w *writer) mulAddEach(sums, a, b pack) {
	for i, v := range sums {
		w.mulAdd(v, a.cyclic(i), b.cyclic(i))
	}
}

func (w *writer) keepEachIfGreater(dst, v, a, b pack) {
	for i := range dst {
		w.keepIfGreater(dst[i], v.cyclic(i), a.cyclic(i), b.cyclic(i))
	}
}

// sumInto adds the other packs to the first, pairwise. Their number is a power of two.
func (w *writer) sumInto(packs []pack) {
	for half := len(packs) / 2; half > 0; half /= 2 {
		for i, p := range packs[:half] {
			w.each(add, p, p, packs[half+i])
		}
	}
}

func (w *writer) move(dst, src reg)    { w.address(dst, at(src, 0)) }
func (w *writer) advance(r reg, n int) { w.address(r, at(r, n)) }
func (w *writer) advanceBy(r, n reg)   { w.address(r, addr{base: r, index: n, scale: 1}) }

func (w *writer) newLabel(name string) string {
	w.labels++
	return fmt.Sprint(name, w.labels)
}

func (w *writer) place(label string) { fmt.Fprintf(&w.text, "%s:\n", label) }
func (w *writer) jump(label string)  { w.emit("JMP %s", label) }

// unless writes body, to be run unless r c n holds.
func (w *writer) unless(r reg, c condition, n int, body func()) {
	skip := w.newLabel("skip")
	w.branch(r, c, n, skip)
	defer w.scope()()
	body()
	w.place(skip)
}

// repeat writes: do { body; count -= step } while count ≥ step.
func (w *writer) repeat(count reg, step int, body func()) {
	loop := w.newLabel("loop")
	w.place(loop)
	defer w.scope()()
	body()
	w.advance(count, -step)
	w.branch(count, notLess, step, loop)
}

// while is like repeat, but also tests before the first pass.
func (w *writer) while(count reg, step int, body func()) {
	w.unless(count, less, step, func() { w.repeat(count, step, body) })
}
