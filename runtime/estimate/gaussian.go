package estimate

import "math"

// gaussian is a mean z and a covariance P, with the two steps of a Kalman filter.
// Matrices are square, row by row. No method allocates.
type gaussian struct {
	n     int
	z, p  []float64
	scale []float64 // per entry of z

	psi, phi, left, right []float64
	ph                    []float64 // P·H
}

func newGaussian(scale []float64) *gaussian {
	n := len(scale)
	square := func() []float64 { return make([]float64, n*n) }
	return &gaussian{
		n: n, scale: scale, z: make([]float64, n), ph: make([]float64, n),
		p: square(), psi: square(), phi: square(), left: square(), right: square(),
	}
}

// predict takes an exponential step of h seconds, which is exact for a linear plant
// however stiff, and sets step to the change in z:
//
//	z += Ψż,  P = ΦPΦᵀ + ΨWΨᵀ/h,  with Φ = exp(Ah) and Ψ = ∫₀ʰ exp(As) ds
func (g *gaussian) predict(step, rates, a, w []float64, h float64) {
	g.exponentiate(a, h)
	for i := range g.z {
		step[i] = dot(g.row(g.psi, i), rates)
		g.z[i] += step[i]
	}
	g.multiply(g.left, g.phi, g.p)
	g.multiply(g.right, g.psi, w)
	for i := range g.n {
		for j := range i + 1 {
			v := dot(g.row(g.left, i), g.row(g.phi, j)) + dot(g.row(g.right, i), g.row(g.psi, j))/h
			g.p[i*g.n+j], g.p[j*g.n+i] = v, v
		}
	}
}

// exponentiate sets Φ and Ψ from a Taylor series over a short time, which it then doubles.
func (g *gaussian) exponentiate(a []float64, h float64) {
	const terms, mostDoublings = 5, 40
	var norm float64
	for i := range g.n {
		var sum float64
		for j, v := range g.row(a, i) {
			sum += math.Abs(v) * g.scale[j]
		}
		norm = max(norm, sum/g.scale[i])
	}
	doublings := 0
	for ; norm*h > 1 && doublings < mostDoublings; doublings++ {
		h /= 2
	}
	copy(g.phi, a)
	for k := terms; k > 1; k-- { // Horner: Ψ = h(I + Ah/2(I + Ah/3(…)))
		g.identityPlus(g.psi, h/float64(k), g.phi)
		g.multiply(g.phi, a, g.psi)
	}
	g.identityPlus(g.phi, h, g.phi)
	for i := range g.psi {
		g.psi[i] *= h
	}
	for range doublings {
		g.multiply(g.left, g.phi, g.psi)
		for i, v := range g.left {
			g.psi[i] += v
		}
		g.multiply(g.left, g.phi, g.phi)
		g.phi, g.left = g.left, g.phi
	}
}

func (g *gaussian) identityPlus(dst []float64, c float64, a []float64) {
	for i, v := range a {
		dst[i] = c * v
	}
	for i := range g.n {
		dst[i*g.n+i]++
	}
}

// multiply skips the zeros of a, which are most of it.
func (g *gaussian) multiply(dst, a, b []float64) {
	clear(dst)
	for i := range g.n {
		sum := g.row(dst, i)
		for k, c := range g.row(a, i) {
			if c != 0 {
				addScaled(sum, c, g.row(b, k))
			}
		}
	}
}

// project sets ph, and returns the variance of a reading with the slopes h and the noise variance r.
func (g *gaussian) project(h []float64, r float64) float64 {
	clear(g.ph)
	for k, c := range h {
		if c != 0 {
			addScaled(g.ph, c, g.row(g.p, k))
		}
	}
	return max(dot(h, g.ph), 0) + r
}

// update takes in a reading that is surprise above its prediction, and returns that in deviations.
func (g *gaussian) update(h []float64, r, surprise float64) float64 {
	deviation := math.Sqrt(g.project(h, r))
	for i := range g.ph {
		g.ph[i] /= deviation
	}
	addScaled(g.z, surprise/deviation, g.ph)
	for i, c := range g.ph {
		addScaled(g.row(g.p, i), -c, g.ph)
	}
	return surprise / deviation
}

// anchor takes in a reading that includes z[i], of which nothing was known.
func (g *gaussian) anchor(i int, h []float64, r, surprise float64) {
	g.isolate(i, 0)
	variance := g.project(h, r)
	for j, v := range g.ph {
		g.p[i*g.n+j], g.p[j*g.n+i] = -v, -v
	}
	g.z[i] += surprise
	g.p[i*g.n+i] = variance
}

// isolate makes z[i] independent of the rest, with the given deviation.
func (g *gaussian) isolate(i int, deviation float64) {
	for j := range g.n {
		g.p[i*g.n+j], g.p[j*g.n+i] = 0, 0
	}
	g.p[i*g.n+i] = deviation * deviation
}

func (g *gaussian) finite() bool {
	var sum float64
	for i, v := range g.z {
		sum += v + g.p[i*g.n+i]
	}
	return finite(sum)
}

func (g *gaussian) row(a []float64, i int) []float64 { return a[i*g.n:][:g.n] }

func dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, v := range a {
		sum += v * b[i]
	}
	return sum
}

func addScaled(dst []float64, c float64, a []float64) {
	a = a[:len(dst)]
	for i := range dst {
		dst[i] += c * a[i]
	}
}
