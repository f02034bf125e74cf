package fit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/ebbctl/ebbctl/internal/lqr"
)

// flat is the curvature, on a scale where each unknown's own is 1, below which a
// direction is lost in rounding.
const flat = 1e-12

func allFinite(values []float64) bool { return finite(floats.Sum(values)) }

func eigenvalues(n int, rows []float64) []complex128 {
	if !allFinite(rows) {
		return nil
	}
	return lqr.Eigenvalues(mat.NewDense(n, n, rows))
}

// spectrum is a symmetric matrix H as the eigenvalues and vectors of D·H·D, for a diagonal D.
type spectrum struct {
	scale, values []float64
	vectors       mat.Dense
}

func newSpectrum(h mat.Matrix, scale []float64) *spectrum {
	n := len(scale)
	scaled := mat.NewSymDense(n, nil)
	for i := range n {
		for j := range i + 1 {
			scaled.SetSym(i, j, scale[i]*h.At(i, j)*scale[j])
		}
	}
	s := &spectrum{scale: scale, values: make([]float64, n)}
	var eigen mat.EigenSym
	if allFinite(scaled.RawSymmetric().Data) && eigen.Factorize(scaled, true) {
		eigen.Values(s.values)
		eigen.VectorsTo(&s.vectors)
	} else {
		s.vectors.CloneFrom(lqr.Identity(n))
	}
	return s
}

// solve returns (H + damping·D⁻²)⁻¹b, with no part along the flat directions.
func (s *spectrum) solve(b []float64, damping float64) []float64 {
	x := make([]float64, len(b))
	for k, value := range s.values {
		if value <= flat {
			continue
		}
		along := 0.0
		for i, scale := range s.scale {
			along += s.vectors.At(i, k) * scale * b[i]
		}
		for i, scale := range s.scale {
			x[i] += scale * s.vectors.At(i, k) * along / (value + damping)
		}
	}
	return x
}

// logDet returns the logarithm of the determinant of H, without its flat directions.
func (s *spectrum) logDet() (sum float64) {
	for k, value := range s.values {
		sum += math.Log(max(value, flat))
		if s.scale[k] > 0 {
			sum -= 2 * math.Log(s.scale[k])
		}
	}
	return sum
}

// unitScale returns the D that makes a diagonal 1, or leaves it 0.
func unitScale(diagonal []float64) []float64 {
	scale := make([]float64, len(diagonal))
	for i, d := range diagonal {
		if d > 0 {
			scale[i] = 1 / math.Sqrt(d)
		}
	}
	return scale
}

func minus(a, b []float64) []float64 { return floats.SubTo(slices.Clone(a), a, b) }
