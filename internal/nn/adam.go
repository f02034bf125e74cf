package nn

import "math"

// Adam is the optimiser of Kingma and Ba, with β₁ = 0.9, β₂ = 0.999, and ε = 1e-8 under the root: a step is
// rate · m / √(v + ε²), where m and v are the running mean and mean square of the gradient, corrected for their start.
type Adam struct {
	net          *Net
	mean, square []float32    // m / (1−β₁) and (v + ε²) / (1−β₂), uncorrected
	fresh        [2]float64   // 1 − βⁿ after n steps, for β₁ and β₂
	factors      *adamFactors // of the present step
}

const beta1, beta2, epsilon = 0.9, 0.999, 1e-8

// adamFactors are the numbers that the adam kernel needs.
type adamFactors [5]float32

// A dead unit's gradient is zero, so its moments would decay into denormal numbers, which are up to a hundred times
// slower. Adding and subtracting meanFloor rounds those away from the mean; squareFloor, which is ε², holds up the square.
const (
	meanDecay = iota
	meanFloor
	squareDecay
	squareFloor
	stepSize
)

// NewAdam returns an optimiser of n's Params.
func NewAdam(n *Net) *Adam {
	return &Adam{
		net: n, mean: aligned(len(n.Params)), square: aligned(len(n.Params)),
		factors: &adamFactors{meanDecay: beta1, meanFloor: 1e-18, squareDecay: beta2, squareFloor: epsilon * epsilon},
	}
}

// Step moves the net's Params against grad, which has their layout and is left intact.
func (a *Adam) Step(grad []float32, rate float64) {
	a.begin(rate)
	a.update(grad, 0, len(a.mean))
}

// begin starts a step, which update then applies to each part of the parameters.
func (a *Adam) begin(rate float64) {
	a.fresh[0] = beta1*a.fresh[0] + (1 - beta1)
	a.fresh[1] = beta2*a.fresh[1] + (1 - beta2)
	a.factors[stepSize] = float32(rate * (1 - beta1) / a.fresh[0] * math.Sqrt(a.fresh[1]/(1-beta2)))
}

func (a *Adam) update(grad []float32, from, to int) {
	active.adam(a.net.Params[from:to], a.mean[from:to], a.square[from:to], grad[from:to], a.factors[:])
}
