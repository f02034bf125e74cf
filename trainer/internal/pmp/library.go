package pmp

import (
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/trainer/internal/ocp"
)

// library finds the paths that pass near a state, to serve as first guesses.
type library struct {
	model   *model
	scale   []float64
	entries []int // of z that tell places apart
	points  []point
	places  []float32 // where each point lies, with distances that respect scales and angles
}

type point struct {
	path *ocp.Path
	step int
}

// newLibrary indexes the paths: all along them if the law is time-free, and otherwise at their first step.
func newLibrary(m *model, scale []float64, paths []*ocp.Path, timed bool) *library {
	const mostPoints = 24_000
	l, total := &library{model: m, scale: scale, entries: slices.Concat(m.matters, m.setPoints())}, 0
	for _, p := range paths {
		total += p.U.Len()
	}
	stride := 1 + total/mostPoints
	for _, p := range paths {
		for k := 0; k < p.U.Len() && (k == 0 || !timed); k += stride {
			l.points, l.places = append(l.points, point{p, k}), l.place(l.places, p.X.Row(k))
		}
	}
	return l
}

func (l *library) place(dst []float32, z []float64) []float32 {
	for _, i := range l.entries {
		if l.model.angles[i] {
			sin, cos := math.Sincos(z[i])
			dst = append(dst, float32(sin/l.scale[i]), float32(cos/l.scale[i]))
		} else {
			dst = append(dst, float32((z[i]-l.model.restZ[i])/l.scale[i]))
		}
	}
	return dst
}

// nearest returns the nearest point of each of the nearest paths other than skip, nearest first.
func (l *library) nearest(z []float64, count int, skip *ocp.Path) []point {
	here := l.place(nil, z)
	var found []point
	var distances []float32
	bound := float32(math.MaxFloat32)
	for n, p := range l.points {
		var distance float32
		for i, v := range l.places[n*len(here):][:len(here)] {
			distance += (v - here[i]) * (v - here[i])
		}
		if !(distance < bound) || p.path == skip {
			continue
		}
		if same := slices.IndexFunc(found, func(q point) bool { return q.path == p.path }); same >= 0 {
			if distances[same] <= distance {
				continue
			}
			found, distances = slices.Delete(found, same, same+1), slices.Delete(distances, same, same+1)
		}
		at, _ := slices.BinarySearch(distances, distance)
		found, distances = slices.Insert(found, at, p), slices.Insert(distances, at, distance)
		if len(found) >= count {
			found, distances, bound = found[:count], distances[:count], distances[count-1]
		}
	}
	return found
}

// guesses returns the rest of the nearest path and, if more are wanted, of the
// near path whose costate foretells the lowest cost from z.
func (l *library) guesses(z []float64, more bool, skip *ocp.Path) []ocp.Guess {
	const neighbours = 12
	near := l.nearest(z, neighbours, skip)
	if len(near) == 0 {
		return nil
	}
	cheapest, least := 0, math.Inf(1)
	for n, p := range near {
		rise := 0.0
		for i, from := range p.path.X.Row(p.step) {
			move := z[i] - from
			if l.model.angles[i] {
				move = math.Remainder(move, 2*math.Pi)
			}
			rise += p.path.Costate.Row(p.step)[i] * move
		}
		// A steep costate is good for a short way only, so a fall is not trusted.
		if foretold := p.path.ToGo[p.step] + max(rise, 0); foretold < least {
			cheapest, least = n, foretold
		}
	}
	guesses := []ocp.Guess{near[0].path.From(near[0].step)}
	if more && cheapest > 0 {
		guesses = append(guesses, near[cheapest].path.From(near[cheapest].step))
	}
	return guesses
}
