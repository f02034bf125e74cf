package suggest

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"x", "v", "theta", "omega", "horizon", "tolerance", "sin", "sinh", "M", "m", "rate", "θ1"}
	for name, want := range map[string]string{
		"thetta": "theta", "thtea": "theta", "Omega": "omega", "horizn": "horizon", "tolarnce": "tolerance",
		"sni": "sin", "sinn": "sin", "X": "x", "xx": "x", "θ2": "θ1", "rates": "rate", "tol": "tolerance", "m": "m",
		"y": "", "": "", "mass": "", "fan": "", "velocity": "",
	} {
		if got := Nearest(name, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestHint(t *testing.T) {
	if got, want := Hint("stats", []string{"states"}), `; did you mean "states"?`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Hint("stats", nil); got != "" {
		t.Errorf("got %q without candidates", got)
	}
}
