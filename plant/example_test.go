package plant_test

import (
	"fmt"
	"log"
	"math"

	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/plant/problem"
)

// A plant written in Go takes the place of plant.dynamics in a problem.
func ExampleDynamics() {
	motor := plant.DynamicsFunc(func(dst, x, u []float64) {
		dst[0] = 20*u[0] - 0.5*x[0]*math.Abs(x[0])
	})
	if err := plant.CheckDynamics(motor, []float64{10}, []float64{1}); err != nil {
		log.Fatal(err)
	}
	p, err := problem.ParseWith(problem.Source{Text: `
		plant   = { states = ["speed"], inputs = ["volts"] }
		start   = { state = { speed = [0, 20] } }
		goal    = { state = { speed = 10 }, horizon = 2, tolerance = 0.1 }
		control = { rate = 100 }`}, motor)
	if err != nil {
		log.Fatal(err)
	}
	_, volts, _ := p.Rest()

	sim := plant.NewStepper(p.Model, plant.StepperSettings{})
	for range 200 {
		if err := sim.Step(volts, 1/p.Rate); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.2f V holds %.2f rad/s\n", volts[0], sim.State[0])
	// Output: 2.50 V holds 10.00 rad/s
}
