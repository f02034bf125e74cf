package expr

import "slices"

// fuse merges each product that only one sum reads into that sum. It returns
// how often each step is then read, by other steps and as a root.
func fuse(steps []step, roots []int32) []int32 {
	uses := make([]int32, len(steps))
	for _, i := range roots {
		uses[i]++
	}
	for _, s := range steps {
		for _, a := range s.args {
			uses[a]++
		}
	}
	for i, s := range steps {
		if s.op != opAdd && s.op != opSub {
			continue
		}
		for side := 1; side >= 0; side-- {
			product := s.args[side]
			if steps[product].op != opMul || uses[product] > 1 {
				continue
			}
			fused := opMulAdd
			if s.op == opSub {
				fused = [2]op{opMulSub, opSubMul}[side]
			}
			factors := steps[product].args
			steps[i].op, steps[i].args = fused, []int32{factors[0], factors[1], s.args[1-side]}
			uses[product] = 0
			break
		}
	}
	return uses
}

// schedule orders the steps that compute something, depth first from the roots.
// Steps that are read once form trees. Each tree runs without interruption,
// after the shared values that it needs, so that a sum can stay in a register.
func schedule(steps []step, uses, roots []int32) []int32 {
	type task struct {
		step  int32
		phase int
	}
	const (
		begin   = iota // a tree
		prepare        // the trees that this part of a tree reads
		compute        // this part of a tree
		emit
	)
	var order []int32
	var stack []task
	for _, i := range slices.Backward(roots) {
		stack = append(stack, task{i, begin})
	}
	begun := make([]bool, len(steps))
	for len(stack) > 0 {
		t := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		s := steps[t.step]
		switch {
		case s.op == opConst || s.op == opVar:
			continue
		case t.phase == begin:
			if !begun[t.step] {
				begun[t.step] = true
				stack = append(stack, task{t.step, compute}, task{t.step, prepare})
			}
			continue
		case t.phase == emit:
			order = append(order, t.step)
			continue
		case t.phase == compute:
			stack = append(stack, task{t.step, emit})
		}
		// The addend of a fused sum is its last argument, and runs first.
		for k := range s.args {
			if !s.op.fused() {
				k = len(s.args) - 1 - k
			}
			if a := s.args[k]; uses[a] == 1 && steps[a].op != opResult {
				stack = append(stack, task{a, t.phase})
			} else if t.phase == prepare {
				stack = append(stack, task{a, begin})
			}
		}
	}
	return order
}
