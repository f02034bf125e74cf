//go:build ignore

// Record writes the runs of the example arm-recorded.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
)

func main() {
	const runs, goal, substeps = 30, 2, 100
	rng := rand.New(rand.NewPCG(1, 1))
	csv := []byte("t,angle,speed,torque\n")
	for range runs {
		angle, speed := -1.2+4.4*rng.Float64(), -2.5+5*rng.Float64()
		// Each run has its own length and its own firmness, and the rows come unevenly.
		length, firmness := 2+rng.Float64(), 2+rng.Float64()
		for t := 0.0; t < length; {
			torque := 1.5*math.Sin(angle) + firmness*(goal-angle) - 0.9*speed + 0.05*rng.NormFloat64()
			torque = min(max(torque, -3), 3)
			csv = fmt.Appendf(csv, "%.2f,%.3f,%.3f,%.3f\n", t, angle, speed, torque)
			period := float64(3+rng.IntN(5)) / 100
			for range substeps {
				speed += period / substeps * (8*torque - 12*math.Sin(angle) - 0.6*speed)
				angle += period / substeps * speed
			}
			t += period
		}
	}
	if err := os.WriteFile("problems/arm-runs.csv", csv, 0o644); err != nil {
		log.Fatal(err)
	}
}
