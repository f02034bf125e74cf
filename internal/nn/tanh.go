package nn

import "math"

func tanh(z float32) float32 { return float32(math.Tanh(float64(z))) }
