package main

// sweep runs body over slices as long as the first one named. Each pass covers n vectors, at the given addresses.
func (w *writer) sweep(names []string, body func(n int, slices []addr)) {
	const vecsPerValue = 8 // the most that any body needs
	n := min(line/w.lanes, w.vecs/vecsPerValue)
	count := w.arg(names[0] + "_len")
	var slices []addr
	for _, name := range names {
		slices = append(slices, at(w.arg(name+"_base"), 0))
	}
	w.while(count, n*w.lanes, func() {
		body(n, slices)
		for _, s := range slices {
			w.advance(s.base, n*w.vecSize())
		}
	})
}

func (w *writer) add() {
	w.sweep([]string{"dst", "src"}, func(n int, s []addr) {
		dst := w.loaded(n, s[0])
		w.each(add, dst, dst, w.loaded(n, s[1]))
		w.store(s[0], dst)
	})
}

func (w *writer) residual() {
	limits := w.arg("limits_base")
	low, high, width, minusWidth := w.factor(limits, 0), w.factor(limits, 1), w.factor(limits, 2), w.zeros(1)
	w.each(sub, minusWidth, minusWidth, width)
	w.sweep([]string{"slope", "loss", "out", "label", "weight"}, func(n int, s []addr) {
		loss, r, label, slope := w.loaded(n, s[1]), w.loaded(n, s[2]), w.loaded(n, s[3]), w.loaded(n, s[4])
		clipped, above := w.newPack(n), w.newPack(n)
		w.each(sub, r, r, label)
		w.keepEachIfGreater(clipped, minusWidth, label, low)
		w.keepEachIfGreater(above, width, high, label)
		w.each(atLeast, clipped, r, clipped)
		w.each(atMost, clipped, clipped, above)
		w.each(mul, slope, slope, clipped)
		w.each(add, r, r, r)
		w.each(sub, r, r, clipped)
		w.mulAddEach(loss, slope, r)
		w.store(s[0], slope)
		w.store(s[1], loss)
	})
}

func (w *writer) adam() {
	factors := w.arg("factors_base")
	meanDecay, meanFloor, squareDecay, stepSize := w.factor(factors, 0), w.factor(factors, 1), w.factor(factors, 2), w.factor(factors, 4)
	squareFloor := at(factors, 3*floatSize)
	w.sweep([]string{"params", "mean", "square", "grad"}, func(n int, s []addr) {
		mean, square, old := w.loaded(n, s[3]), w.newPack(n), w.loaded(n, s[2])
		w.broadcast(square, squareFloor)
		w.mulAddEach(square, mean, mean) // mean is still just the gradient
		w.mulAddEach(square, old, squareDecay)
		w.store(s[2], square)

		w.load(old, s[1])
		w.mulAddEach(mean, old, meanDecay)
		w.each(add, mean, mean, meanFloor)
		w.each(sub, mean, mean, meanFloor)
		w.store(s[1], mean)

		w.each(mul, mean, mean, stepSize)
		w.divideByRoot(mean, square, old, w.newPack(n))
		w.load(old, s[0])
		w.each(sub, old, old, mean)
		w.store(s[0], old)
	})
}
