package main

import "slices"

// inputsPerPass is how many columns addColumns takes in one pass of its main loop.
const inputsPerPass = 4

// block returns the most units that the evaluator computes at once.
func (t traits) block() int { return min(4*line, t.vecs/2*t.lanes) }

type evaluateRegs struct {
	weights, factors, width, count, x, y reg
	aside                                *reg // where the columns are that nn.Evaluator sets aside, if it does
}

// evaluate follows the plan of an nn.Evaluator, with one copy of the code for each width of block.
func (w *writer) evaluate(a activation, aside bool) {
	units, plan := w.arg("units_base"), w.arg("plan_base")
	e := evaluateRegs{weights: w.arg("weights_base"), width: w.newReg(), count: w.newReg(), x: w.newReg(), y: w.newReg()}
	if a != relu {
		e.factors = w.activationFactors()
	}
	if aside {
		e.aside = new(w.arg("weights_len"))
		w.address(*e.aside, addr{base: e.weights, index: *e.aside, scale: floatSize})
	}
	w.place("next")
	for i, r := range []reg{e.width, e.count, e.x, e.y} {
		w.loadInt32(r, at(plan, 4*i))
	}
	w.advance(plan, 4*4)
	for _, r := range []reg{e.x, e.y} {
		w.address(r, addr{base: units, index: r, scale: floatSize})
	}
	w.branch(e.width, less, 0, "last")
	for width := w.block(); width > 0; width -= line {
		w.unless(e.width, notEqual, width, func() {
			w.hiddenBlock(e, a, width/w.lanes)
			w.jump("next")
		})
	}
	w.place("last")
	w.lastLayer(e)
}

// hiddenBlock computes width vectors of units. A narrow block has several sets of sums, so that no addition waits
// for the one before.
func (w *writer) hiddenBlock(e evaluateRegs, a activation, width int) {
	sums := []pack{w.loaded(width, at(e.weights, 0))}
	w.advance(e.weights, width*w.vecSize())
	free := w.scope()
	for len(sums) < inputsPerPass && 2*len(sums)*width <= w.sums {
		for range sums {
			sums = append(sums, w.zeros(width))
		}
	}
	if e.aside != nil && width*w.lanes == w.block() {
		w.machine.(x86).addColumnsWithAside(sums[0], e)
	}
	w.addColumns(sums, e.x, e.weights, e.count, a == relu)
	w.sumInto(sums)
	free()
	w.activateInPlace(a, sums[0], e.factors)
	w.store(at(e.y, 0), sums[0])
}

// lastLayer computes one dot product for each output. The width counts up to zero.
func (w *writer) lastLayer(e evaluateRegs) {
	n := line / w.lanes
	x, count := w.newReg(), w.newReg()
	w.place("output")
	sums := w.loaded(n, at(e.weights, 0))
	w.advance(e.weights, line*floatSize)
	w.move(x, e.x)
	w.move(count, e.count)
	w.repeat(count, line, func() {
		w.mulAddEach(sums, w.loaded(n, at(x, 0)), w.loaded(n, at(e.weights, 0)))
		w.advance(x, line*floatSize)
		w.advance(e.weights, line*floatSize)
	})
	w.sumInto(slices.Collect(slices.Chunk(sums, 1)))
	w.storeSum(at(e.y, 0), sums[0], w.newPack(1)[0])
	w.advance(e.y, floatSize)
	w.advance(e.width, 1)
	w.branch(e.width, less, 0, "output")
}
