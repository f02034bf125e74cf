package problem

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func example(t testing.TB, name string) *Problem {
	t.Helper()
	p, err := Load("../../examples/problems/" + name + ".toml")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRestOfExamples(t *testing.T) {
	const g = 9.81
	for _, c := range []struct {
		name string
		x, u []float64
		ok   bool
	}{
		{"pendulum", []float64{0, 0}, []float64{0}, true},
		{"balancer", make([]float64, 4), []float64{0}, true},
		{"pvtol", make([]float64, 6), []float64{g / 4, g / 4}, true},
		{"quadrotor", make([]float64, 12), []float64{g / 8, g / 8, g / 8, g / 8}, true},
		{"maze", []float64{0.8, 0.8}, []float64{0, 0}, true},
		{"transport-linear", []float64{3.923, 0.153}, []float64{0}, false},
		{"transport-output", []float64{3.65, 0, 0, -0.319, 0, 0}, []float64{0, 0}, true},
	} {
		x, u, ok := example(t, c.name).Rest()
		if ok != c.ok || !floats.EqualApprox(x, c.x, 1e-12) || !floats.EqualApprox(u, c.u, 1e-12) {
			t.Errorf("%s: got %v, %v, %v; want %v, %v, %v", c.name, x, u, ok, c.x, c.u, c.ok)
		}
	}
	x, u, ok := example(t, "unicycle-sphere").Rest()
	if !ok || math.Abs(floats.Norm(x, 2)-1) > 1e-9 || floats.Norm(u, 2) > 1e-9 {
		t.Errorf("unicycle-sphere: got %v, %v, %v", x, u, ok)
	}
}
