package expr

// A term adds sign·a·b to the scalar machine's running sum. Unless its op is
// opAdd, it also ends the sum: slot dst becomes op(sum, second, third).
//
// Dispatch costs more than arithmetic. In this form all sums and products, and
// so most of any program, run without it, and partial sums stay in a register.
type term struct {
	sign                     float64
	a, b, dst, second, third uint32
	op                       op
}

// terms translates c for a machine whose slot unit holds 1. The last has the op opCount.
func (c *code) terms(unit int32) []term {
	var terms []term
	running := int32(-1) // the slot of a result that only this instruction reads
	for _, in := range c.instructions {
		continues := in.reads(running) == 1
		if continues && in.op.commutes() && in.b == running {
			in.a, in.b = in.b, in.a
		}
		if continues && in.a == running && terms[len(terms)-1].absorb(in) {
			running = in.running()
			continue
		}
		continues = continues && terms[len(terms)-1].op == opCopy
		// With the operand that is ready last in b, sign·a is not waited for.
		product := func(sign float64, a, b int32) {
			if a == running || int(b) < len(c.constants) {
				a, b = b, a
			}
			terms = append(terms, term{sign: sign, a: uint32(a), b: uint32(b), op: opAdd})
		}
		begin := func(slot int32) {
			if continues && slot == running {
				terms[len(terms)-1].op = opAdd
			} else {
				product(1, unit, slot)
			}
		}
		end := opCopy
		switch in.op {
		case opAdd:
			begin(in.a)
			product(1, unit, in.b)
		case opSub:
			begin(in.a)
			product(-1, unit, in.b)
		case opNeg:
			product(-1, unit, in.a)
		case opMul:
			product(1, in.a, in.b)
		case opMulAdd:
			begin(in.c)
			product(1, in.a, in.b)
		case opSubMul:
			begin(in.c)
			product(-1, in.a, in.b)
		case opMulSub:
			product(1, in.a, in.b)
			product(-1, unit, in.c)
		case opCall:
			begin(unit)
			end, in.b = opCall, in.a
		default:
			begin(in.a)
			end = in.op
		}
		last := &terms[len(terms)-1]
		last.op, last.dst, last.second, last.third = end, uint32(in.dst), uint32(in.b), uint32(in.c)
		running = in.running()
	}
	return append(terms, term{a: uint32(unit), b: uint32(unit), op: opCount})
}

func (in instruction) running() int32 {
	if in.fleeting && in.op != opCall && in.op != opSinCos {
		return in.dst
	}
	return -1
}

// absorb makes t also do in, whose first operand is t's result, if one op does both.
// Passing a value through memory takes longer than the arithmetic on it.
func (t *term) absorb(in instruction) bool {
	switch {
	case t.op == opCopy && in.op == opMul:
		t.op, t.second = opMul, uint32(in.b)
	case t.op == opMax && in.op == opMin:
		t.op, t.third = opClamp, uint32(in.b)
	default:
		return false
	}
	t.dst = uint32(in.dst)
	return true
}
