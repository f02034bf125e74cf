package expr

import (
	"fmt"
	"math"
	"slices"
	"sync"
)

// A Program is a compiled graph. It is immutable, and serves any number of machines.
type Program struct {
	in, out []int // the sizes of the groups
	// Each machine's code is generated when it is first wanted.
	plain  func() *code
	vector func() (*code, []stage)
}

// Compile returns the program that computes out from the variables in. Equal
// subexpressions are computed once. It panics on a variable that is not an input.
func Compile(in, out [][]*Expr) *Program {
	inputs := slices.Concat(in...)
	known := map[*Expr]bool{}
	for _, v := range inputs {
		known[v] = true
	}
	t := flatten(slices.Concat(out...)...)
	for _, s := range t.steps {
		if s.op == opVar && !known[s.expr] {
			panic(fmt.Sprintf("expr: variable %q is not an input", s.expr.name))
		}
	}
	return &Program{
		in:    sizes(in),
		out:   sizes(out),
		plain: sync.OnceValue(func() *code { return generate(inputs, t.rewrite(lower)) }),
		vector: sync.OnceValues(func() (*code, []stage) {
			c := generate(inputs, t.rewrite(lowerForVectors))
			return c, encode(c)
		}),
	}
}

func sizes(groups [][]*Expr) []int {
	n := make([]int, len(groups))
	for g := range groups {
		n[g] = len(groups[g])
	}
	return n
}

// views cuts the groups of inputs and outputs from the front of memory.
func views[T any](p *Program, memory []T) (in, out [][]T) {
	cut := func(sizes []int) (groups [][]T) {
		for _, n := range sizes {
			groups, memory = append(groups, memory[:n:n]), memory[n:]
		}
		return groups
	}
	in = cut(p.in)
	return in, cut(p.out)
}

// lower replaces ops with cheaper ones of the same value.
func lower(e *Expr, args []*Expr) *Expr {
	switch e.op {
	case opDetach:
		return args[0]
	case opDiv:
		if c, ok := args[1].Constant(); ok && ordinary(c) {
			return Scale(1/c, args[0])
		}
	case opSin, opCos:
		return result(primitive(opSinCos, unwrapped(args[0])), int(e.op-opSin))
	}
	return nil
}

// unwrapped undoes [Wrap], so that a sine need not wait for it.
func unwrapped(angle *Expr) *Expr {
	if angle.op == opSub {
		if turns := angle.args[1]; turns.scaled() && turns.args[0].op == opRound && turns.args[1].is(2*math.Pi) {
			return angle.args[0]
		}
	}
	return angle
}

// A code works on numbered slots: the constants, the inputs, the outputs, and
// then temporaries.
type code struct {
	instructions []instruction
	constants    []float64
	slots        int
	calls        []call
}

// An instruction sets slot dst to op(a, b, c). An opSinCos puts the cosine in
// slot b, and an opCall runs calls[a].
type instruction struct {
	op           op
	fleeting     bool // only the next instruction reads dst
	dst, a, b, c int32
}

func (in instruction) operands() []int32 { return []int32{in.a, in.b, in.c}[:ops[in.op].arity] }

// reads counts the operands that are slot.
func (in instruction) reads(slot int32) (n int) {
	for _, operand := range in.operands() {
		if operand == slot {
			n++
		}
	}
	return n
}

type call struct {
	fn      *Func
	order   int32
	in, out []int32 // slots; −1 for a result that is not wanted
}

func (c *code) newCallers() []*caller {
	callers := make([]*caller, len(c.calls))
	for i, call := range c.calls {
		callers[i] = newCaller(call.fn, call.order)
	}
	return callers
}

// generate turns a lowered graph into code.
func generate(in, out []*Expr) *code {
	t := flatten(out...)
	roots := make([]int32, len(out))
	for k, e := range out {
		roots[k] = t.at[e]
	}
	uses := fuse(t.steps, roots)
	a := allocator{steps: t.steps, uses: uses, slot: slices.Repeat([]int32{-1}, len(t.steps))}
	for i, s := range t.steps {
		if s.op == opConst {
			a.slot[i] = int32(len(a.constants))
			a.constants = append(a.constants, s.expr.value)
		}
	}
	for k, v := range in {
		if i, ok := t.at[v]; ok && v.op == opVar {
			a.slot[i] = int32(len(a.constants) + k)
		}
	}
	a.run(schedule(t.steps, uses, roots), roots, int32(len(a.constants)+len(in)))
	return &code{a.instructions, a.constants, a.slots, a.calls}
}

// run makes the call on memory whose slots are stride apart.
func (c *call) run(f *caller, memory []float64, stride int) {
	in := f.in[:len(c.in)]
	for k, slot := range c.in {
		in[k] = memory[int(slot)*stride]
	}
	f.run()
	for k, slot := range c.out {
		if slot >= 0 {
			memory[int(slot)*stride] = f.out[k]
		}
	}
}
