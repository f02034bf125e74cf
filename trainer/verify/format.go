package verify

import (
	"fmt"
	"math"
)

// percent rounds down, so that a rate with any failure never reads 100 %.
func percent(share float64) string { return fmt.Sprintf("%.4g %%", math.Floor(1e4*share+1e-6)/100) }

func seconds(t float64) string {
	switch {
	case t == 0:
		return "0 s"
	case t < 0.9995:
		return fmt.Sprintf("%.3g ms", 1000*t)
	case t < 999.5:
		return fmt.Sprintf("%.3g s", t)
	}
	return fmt.Sprintf("%.0f s", t)
}

// factor keeps enough digits to show how far a factor is from 1.
func factor(f float64) string {
	if math.Abs(f-1) < 0.1 {
		return fmt.Sprintf("%.4f", f)
	}
	return fmt.Sprintf("%.3g", f)
}

// star marks a value at which a search ended without a failure.
func star(open bool) string {
	if open {
		return "*"
	}
	return ""
}
