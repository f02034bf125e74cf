package learn

import (
	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/nn"
)

// narrow hands numbers from a graph to the network.
func narrow(dst []nn.Lane, src []expr.Lane) {
	for i := range src {
		to, from := &dst[i], &src[i]
		for lane := range from {
			to[lane] = float32(from[lane])
		}
	}
}

// widen hands numbers from the network to a graph.
func widen(dst []expr.Lane, src []nn.Lane) {
	for i := range src {
		to, from := &dst[i], &src[i]
		for lane := range from {
			to[lane] = float64(from[lane])
		}
	}
}
