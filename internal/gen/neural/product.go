package main

import "slices"

// product writes c = c op a·b, element by element. The columns are one line or a whole strip.
func (w *writer) product(op binary) {
	p := productRegs{
		c: w.arg("c_base"), a: w.arg("a_base"), b: w.arg("b_base"), rows: w.arg("rows"), depth: w.arg("depth"),
		aRow: w.arg("aRow"), aStep: w.arg("aStep"), stride: w.arg("stride"), count: w.arg("cols"),
	}
	for _, r := range []reg{p.aRow, p.aStep, p.stride} {
		w.shiftLeft(r, 2)
	}
	if w.strip > line {
		w.unless(p.count, equal, line, func() {
			w.productStrip(p, w.strip/w.lanes, op)
			w.ret()
		})
	}
	w.productStrip(p, line/w.lanes, op)
}

type productRegs struct{ c, a, b, rows, depth, aRow, aStep, stride, count reg }

// rowsPerBase is how many rows one pointer reaches, as base + {0, 1, 2}·aRow.
const rowsPerBase = 3

// productStrip covers the rows with the tallest blocks that fit in the registers.
func (w *writer) productStrip(p productRegs, width int, op binary) {
	tallest := min((w.vecs-1)/(width+1), 2*rowsPerBase)
	// A last block of one row would wait on its own sums, so the tallest blocks never leave just one.
	loop, rest := w.newLabel("tallest"), w.newLabel("rest")
	w.place(loop)
	w.branch(p.rows, less, tallest, rest)
	w.branch(p.rows, equal, tallest+1, rest)
	w.productBlock(p, tallest, width, op)
	w.advance(p.rows, -tallest)
	w.jump(loop)
	w.place(rest)
	for _, height := range []int{4, 2, 1} {
		if height < tallest {
			w.while(p.rows, height, func() { w.productBlock(p, height, width, op) })
		}
	}
}

// productBlock computes height rows of width vectors in registers, and moves a and c past them.
func (w *writer) productBlock(p productRegs, height, width int, op binary) {
	defer w.scope()()
	sums := slices.Collect(slices.Chunk(w.zeros(height*width), width))
	b, bases := w.newReg(), []reg{w.newReg()}
	w.move(b, p.b)
	for row := range height {
		if row%rowsPerBase == 0 {
			if row > 0 {
				bases = append(bases, w.newReg())
			}
			w.move(bases[row/rowsPerBase], p.a)
		}
		w.advanceBy(p.a, p.aRow)
	}

	w.move(p.count, p.depth)
	w.repeat(p.count, 1, func() {
		factors := w.newPack(height)
		for row := range height {
			w.broadcast(factors[row:row+1], addr{base: bases[row/rowsPerBase], index: p.aRow, scale: row % rowsPerBase})
		}
		column := w.newPack(min(width, w.freeVecs(), 4))
		for j := 0; j < width; j += len(column) {
			part := column[:min(len(column), width-j)]
			w.load(part, at(b, j*w.vecSize()))
			for row, sum := range sums {
				w.mulAddEach(sum[j:j+len(part)], part, factors[row:row+1])
			}
		}
		for _, base := range bases {
			w.advanceBy(base, p.aStep)
		}
		w.advanceBy(b, p.stride)
	})

	old := w.newPack(min(width, 2))
	for _, sum := range sums {
		for j := 0; op != replace && j < width; j += len(old) {
			w.load(old, at(p.c, j*w.vecSize()))
			w.each(op, sum[j:j+len(old)], sum[j:], old)
		}
		w.store(at(p.c, 0), sum)
		w.advanceBy(p.c, p.stride)
	}
}

// transpose takes as many rows at a time as a vector has lanes. Vector r gathers four samples from each of the rows
// r, r+4, ..., and two rounds of zips transpose every 4 × 4 square in place.
func (w *writer) transpose() {
	const rowSize = tileLanes * floatSize
	dst, src, rows, stride, out := w.arg("dst_base"), w.arg("src_base"), w.arg("rows"), w.arg("rows"), w.newReg()
	w.shiftLeft(stride, 2)
	w.repeat(rows, w.lanes, func() {
		v, t := w.newPack(4), w.newPack(4)
		w.move(out, dst)
		for sample := 0; sample < tileLanes; sample += 4 {
			for r := range v {
				w.loadQuads(v[r], at(src, r*rowSize+sample*floatSize), 4*rowSize)
			}
			w.zip(t[0], t[1], v[0], v[2])
			w.zip(t[2], t[3], v[1], v[3])
			w.zip(v[0], v[1], t[0], t[2])
			w.zip(v[2], v[3], t[1], t[3])
			for r := range v {
				w.store(at(out, 0), v[r:r+1])
				w.advanceBy(out, stride)
			}
		}
		w.advance(src, w.lanes*rowSize)
		w.advance(dst, w.vecSize())
	})
}
