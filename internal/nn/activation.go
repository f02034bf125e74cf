package nn

import (
	"fmt"
	"slices"
	"strings"
)

// Activation is the nonlinearity that follows each hidden layer.
type Activation int

// The activations, cheapest first.
const (
	ReLU Activation = iota // max(z, 0)
	Tanh
	SiLU // z / (1 + exp(−z))
)

var activationNames = [...]string{ReLU: "relu", Tanh: "tanh", SiLU: "silu"}

// String returns the name that [ParseActivation] reads.
func (a Activation) String() string {
	if a < 0 || int(a) >= len(activationNames) {
		return fmt.Sprintf("Activation(%d)", int(a))
	}
	return activationNames[a]
}

// ParseActivation returns the activation with the given name, in any letter case.
func ParseActivation(name string) (Activation, error) {
	i := slices.Index(activationNames[:], strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("unknown activation %q: choose from %s", name, strings.Join(activationNames[:], ", "))
	}
	return Activation(i), nil
}

// at returns the activation's value and slope at z. A NaN gives a NaN value.
func (a Activation) at(z float32) (y, slope float32) {
	switch a {
	case Tanh:
		t := tanh(z)
		return t, 1 - t*t
	case SiLU:
		h := z / 2
		t := tanh(h)
		y = h + h*t
		return y, (1 + t + y*(1-t)) / 2
	default:
		if z <= 0 {
			return 0, 0
		}
		return z, 1
	}
}
