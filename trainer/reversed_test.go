package trainer_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/trainer"
)

// A lift is known only by a simulator, which can run backward.
func ExampleTrainReversed() {
	p, err := problem.Parse(problem.Source{Text: `
		plant = { states = ["height", "speed"], inputs = ["thrust"] }
		limits = { thrust = [0, 20] }
		start.state = { height = [-1, 1], speed = [-1, 1] }
		goal = { state = { height = 0, speed = 0 }, horizon = 2, tolerance = 0.05 }
		control.rate = 20
		train = { method = "recorded", hidden = [16, 16] }`})
	if err != nil {
		log.Fatal(err)
	}
	simulate := func(x, u []float64, seconds float64) {
		acceleration := u[0] - 9.81
		x[0] += seconds * (x[1] + seconds*acceleration/2)
		x[1] += seconds * acceleration
	}
	backward := func(x, u []float64, seconds float64) { simulate(x, u, -seconds) }
	result, err := trainer.TrainReversed(context.Background(), p, backward, trainer.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, rests at %.2f\n", result.Policy.Test.Status, result.Policy.Rest[0])

	controller, err := control.New(result.Policy, control.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	x, u := []float64{0.8, 0.5}, []float64{0}
	for range 60 {
		if err := controller.Step(u, x); err != nil {
			log.Fatal(err)
		}
		simulate(x, u, 0.05)
	}
	fmt.Println("at the goal:", math.Hypot(x[0], x[1]) < 0.05)
	// Output:
	// untested, rests at 9.81
	// at the goal: true
}
