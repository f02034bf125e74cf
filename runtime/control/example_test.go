package control_test

import (
	"fmt"
	"log"
	"math"

	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// A policy in a loop of your own. Here a few lines of physics stand in for the
// sensors, the motor and the timer.
func Example() {
	p, err := policy.Load("../../policy/testdata/tanh.policy") // or policy.Read, from go:embed
	if err != nil {
		log.Fatal(err)
	}
	controller, err := control.New(p, control.Settings{})
	if err != nil {
		log.Fatal(err)
	}

	x := []float64{0.2, 0} // in the order of p.States: theta, omega
	u := make([]float64, len(p.Inputs))
	for range 500 {
		if err := controller.Step(u, x); err != nil {
			log.Fatal(err) // on a robot, switch the motor off first
		}
		x[1] += (9.81*math.Sin(x[0]) - 0.1*x[1] + u[0]) / p.Rate
		x[0] += x[1] / p.Rate
	}
	fmt.Printf("%.3f rad from upright\n", math.Abs(x[0]))
	// Output: 0.000 rad from upright
}
