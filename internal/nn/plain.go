package nn

import "math"

// plain serves processors without vector kernels, and is the reference that those are tested against.
var plain = kernels{
	name: "go", strip: Lanes, block: line,
	product: product, addProduct: addProduct, mulProduct: mulProduct, transpose: transpose,
	activate: [...]func(y, slope []float32){ReLU.activate, Tanh.activate, SiLU.activate},
	add:      add, residual: residual, adam: adam,
	evaluate: [...]func(units, weights []float32, plan []int32){ReLU.evaluate, Tanh.evaluate, SiLU.evaluate},
}

// product sets c to a·b, in the layout of [addProduct].
func product(c, a, b []float32, rows, cols, depth, aRow, aStep, stride int) {
	for i := range rows {
		clear(c[i*stride:][:cols])
	}
	addProduct(c, a, b, rows, cols, depth, aRow, aStep, stride)
}

// addProduct adds a·b to c. a is rows × depth, with element (i, k) at i·aRow + k·aStep.
// The rows of b and c are cols long and stride apart.
func addProduct(c, a, b []float32, rows, cols, depth, aRow, aStep, stride int) {
	for i := range rows {
		accumulate(c[i*stride:][:cols], a[i*aRow:], b, depth, aStep, stride)
	}
}

// mulProduct multiplies each element of c by that of a·b, in the layout of [addProduct].
func mulProduct(c, a, b []float32, rows, cols, depth, aRow, aStep, stride int) {
	for i := range rows {
		var row Lane
		accumulate(row[:cols], a[i*aRow:], b, depth, aStep, stride)
		for j, v := range row[:cols] {
			c[i*stride+j] *= v
		}
	}
}

// accumulate adds a[k·aStep] times row k of b to c, for each k below depth. It keeps eight sums in registers.
func accumulate(c, a, b []float32, depth, aStep, stride int) {
	for j := 0; j < len(c); j += 8 {
		s := (*[8]float32)(c[j:])
		s0, s1, s2, s3, s4, s5, s6, s7 := s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
		for k := range depth {
			x, r := a[k*aStep], (*[8]float32)(b[k*stride+j:])
			s0, s1, s2, s3 = s0+x*r[0], s1+x*r[1], s2+x*r[2], s3+x*r[3]
			s4, s5, s6, s7 = s4+x*r[4], s5+x*r[5], s6+x*r[6], s7+x*r[7]
		}
		*s = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
	}
}

// transpose turns src, which is rows × Lanes, into dst, which is Lanes × rows.
func transpose(dst, src []float32, rows int) {
	for i := range rows {
		for j, v := range src[i*Lanes:][:Lanes] {
			dst[j*rows+i] = v
		}
	}
}

// activate applies a to y in place, and records its slope.
func (a Activation) activate(y, slope []float32) {
	for i, z := range y {
		y[i], slope[i] = a.at(z)
	}
}

func add(dst, src []float32) {
	for i := range dst {
		dst[i] += src[i]
	}
}

// residual adds each sample's weighted Huber loss to loss, and sets slope to half its derivative by out.
// limits holds the low bound, the high bound and the Huber width. Beyond a label that is at a bound, the loss is 0.
func residual(slope, loss, out, label, weight, limits []float32) {
	low, high, width := limits[0], limits[1], limits[2]
	for i := range slope {
		var below, above float32
		if label[i] > low {
			below = -width
		}
		if label[i] < high {
			above = width
		}
		r := out[i] - label[i]
		clipped := min(max(r, below), above)
		slope[i] = weight[i] * clipped
		loss[i] += slope[i] * (r + r - clipped)
	}
}

// adam updates the running mean and mean square of grad, and moves params against their ratio.
func adam(params, mean, square, grad, factors []float32) {
	f := (*adamFactors)(factors)
	for i := range params {
		g := grad[i]
		mean[i] = f[meanDecay]*mean[i] + g + f[meanFloor] - f[meanFloor]
		square[i] = f[squareDecay]*square[i] + (g*g + f[squareFloor])
		params[i] -= f[stepSize] * mean[i] / float32(math.Sqrt(float64(square[i])))
	}
}

// evaluate follows an [Evaluator]'s plan.
func (a Activation) evaluate(units, weights []float32, plan []int32) {
	for ; ; plan = plan[blockFields:] {
		width, inputs := int(plan[0]), int(plan[1])
		x, y := units[plan[2]:][:inputs], units[plan[3]:]
		if width < 0 {
			dotRows(y[:-width], x, weights)
			return
		}
		y = y[:width]
		copy(y, weights)
		accumulate(y, x, weights[width:], inputs, 1, width)
		for i, z := range y {
			y[i], _ = a.at(z)
		}
		weights = weights[(1+inputs)*width:]
	}
}

// dotRows computes the last layer. Each output has a line that starts with its bias, and then its weights.
func dotRows(y, x, weights []float32) {
	for o := range y {
		row := weights[o*(line+len(x)):]
		sum := row[0]
		for i, w := range row[line:][:len(x)] {
			sum += w * x[i]
		}
		y[o] = sum
	}
}
