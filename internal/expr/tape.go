package expr

import (
	"fmt"
	"math"
	"slices"
)

// A tape is a graph in dependency order, with equal subexpressions merged.
type tape struct {
	roots []*Expr
	steps []step
	at    map[*Expr]int32 // each node's step
}

type step struct {
	op   op
	args []int32 // earlier steps
	expr *Expr
}

// An identity is equal for two nodes that compute the same thing.
type identity struct {
	op     int32
	args   [3]int32
	detail uint64
}

func flatten(roots ...*Expr) *tape {
	t := &tape{roots: roots, at: map[*Expr]int32{}}
	known := map[identity]int32{}
	calls := map[string]uint64{}
	stack := slices.Clone(roots)
	slices.Reverse(stack)
	var args []int32
	for len(stack) > 0 {
		depth := len(stack)
		e := stack[depth-1]
		if _, done := t.at[e]; done {
			stack = stack[:depth-1]
			continue
		}
		args = args[:0]
		for _, a := range e.args {
			i, done := t.at[a]
			if !done {
				stack = append(stack, a)
			}
			args = append(args, i)
		}
		if len(stack) > depth {
			slices.Reverse(stack[depth:])
			continue
		}
		stack = stack[:depth-1]

		next := int32(len(t.steps))
		id := identity{op: int32(e.op), detail: uint64(e.index)}
		copy(id.args[:], args)
		switch {
		case e.op == opConst:
			id.detail = math.Float64bits(e.value)
		case e.op == opVar:
			id.detail = uint64(next)
		case e.op == opCall:
			key := fmt.Sprintf("%p %d %d", e.fn, e.index, args)
			if calls[key] == 0 {
				calls[key] = uint64(next) + 1
			}
			id.detail = calls[key]
		case (e.op == opAdd || e.op == opMul) && args[0] > args[1]:
			id.args[0], id.args[1] = args[1], args[0]
		}
		i, seen := known[id]
		if !seen {
			i, known[id] = next, next
			t.steps = append(t.steps, step{e.op, slices.Clone(args), e})
		}
		t.at[e] = i
	}
	return t
}

// pick returns the entries of values, which has one for each step, that belong
// to es. An expression that is not on the tape, or has a nil entry, gives 0.
func (t *tape) pick(values, es []*Expr) []*Expr {
	picked := make([]*Expr, len(es))
	for k, e := range es {
		picked[k] = zero
		if i, ok := t.at[e]; ok && values[i] != nil {
			picked[k] = values[i]
		}
	}
	return picked
}
