package expr

import "math"

// The scalar machine turns from the nearest of a few known angles. That takes
// short series and no branches, and fits the compiler's budget for inlining.
const (
	tableSize = 256
	tableStep = 2 * math.Pi / tableSize
	// stepHigh has 33 bits, so its product with a count below 2²⁰ is exact.
	stepHigh, stepLow = 0x1.921fb544p2 / tableSize, tableStep - stepHigh
	maxTableAngle     = tableStep * (1 << 20)
)

type direction struct{ sin, cos float64 }

var directions = func() (d [tableSize]direction) {
	const quarter = tableSize / 4
	for i := range quarter {
		s, c := math.Sin(float64(i)*tableStep), math.Sin(float64(quarter-i)*tableStep)
		d[i], d[i+quarter] = direction{s, c}, direction{c, -s}
		d[i+2*quarter], d[i+3*quarter] = direction{-s, -c}, direction{-c, s}
	}
	return d
}()

// nearestTableAngle splits x into a known direction and a remainder.
func nearestTableAngle(x float64) (direction, float64) {
	shifted := x*(1/tableStep) + rounder
	k := shifted - rounder
	return directions[math.Float64bits(shifted)%tableSize], x - k*stepHigh - k*stepLow
}

// turn returns the sine and cosine of d's angle plus r, for |r| ≤ tableStep/2.
func (d direction) turn(r float64) (sin, cos float64) {
	z := r * r
	s := r + r*z*(z*(1.0/120)-1.0/6)
	c := 1 - z/2 + z*z*(1.0/24-z*(1.0/720))
	return d.sin*c + d.cos*s, d.cos*c - d.sin*s
}
