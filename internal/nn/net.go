package nn

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Net is a multilayer perceptron. Its hidden layers share one activation, and its last layer is linear.
type Net struct {
	Widths     []int // the input's first
	Activation Activation
	Params     []float32 // weights and biases, padded with zeros; see [Net.Layer]
}

// New returns a net that is initialised for training, or all zeros if rng is nil.
// It needs at least two widths, each at least 1.
func New(widths []int, act Activation, rng *rand.Rand) *Net {
	n := &Net{Widths: slices.Clone(widths), Activation: act}
	layers := n.layers()
	n.Params = aligned(layers[len(layers)-1].end)
	if rng == nil {
		return n
	}
	for k, l := range layers {
		// The weights keep the signal's variance, half of which a rectifier drops.
		// The biases spread the units' kinks over the data; the output's start at zero.
		variance, biasSpread := 1/float64(l.in), 0.0
		if k < len(layers)-1 {
			biasSpread = math.Sqrt(variance)
			if act != Tanh {
				variance *= 2
			}
		}
		for o := range l.out {
			for i := range l.in {
				n.Params[l.index(o, i)] = float32(math.Sqrt(3*variance) * (2*rng.Float64() - 1))
			}
			n.Params[l.index(o, l.in)] = float32(biasSpread * (2*rng.Float64() - 1))
		}
	}
	return n
}

// Clone returns a copy that shares no memory with n.
func (n *Net) Clone() *Net {
	c := New(n.Widths, n.Activation, nil)
	copy(c.Params, n.Params)
	return c
}

// Layer returns copies of layer i's weights, as w[out][in], and biases.
func (n *Net) Layer(i int) (w [][]float32, b []float32) {
	l := n.layers()[i]
	w, b = make([][]float32, l.out), make([]float32, l.out)
	for o := range w {
		w[o] = make([]float32, l.in)
		for j := range w[o] {
			w[o][j] = n.Params[l.index(o, j)]
		}
		b[o] = n.Params[l.index(o, l.in)]
	}
	return w, b
}

// SetLayer sets layer i's weights and biases, which must have the shapes that [Net.Layer] returns.
func (n *Net) SetLayer(i int, w [][]float32, b []float32) {
	l := n.layers()[i]
	for o := range l.out {
		for j := range l.in {
			n.Params[l.index(o, j)] = w[o][j]
		}
		n.Params[l.index(o, l.in)] = b[o]
	}
}

// A layer locates an out × (in+1) matrix in Params. Its last column, which meets a constant 1, is the bias.
// Either the rows or the columns are contiguous and padded, whichever wastes less.
type layer struct {
	in, out         int
	start, end      int
	outStep, inStep int
}

func (l layer) index(out, in int) int { return l.start + out*l.outStep + in*l.inStep }

func (n *Net) layers() []layer {
	layers := make([]layer, len(n.Widths)-1)
	start := 0
	for k := range layers {
		l := layer{in: n.Widths[k], out: n.Widths[k+1], start: start}
		byRows, byColumns := l.out*padded(l.in+1), (l.in+1)*padded(l.out)
		if byRows < byColumns {
			l.outStep, l.inStep = padded(l.in+1), 1
		} else {
			l.outStep, l.inStep = 1, padded(l.out)
		}
		start += min(byRows, byColumns)
		l.end = start
		layers[k] = l
	}
	return layers
}
