package trainer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/trainer"
)

// A heater brings a room to 21 °C. problem.Load reads the same from a file, and
// result.Policy.Save writes the policy to one.
func ExampleTrain() {
	p, err := problem.Parse(problem.Source{Name: "room.toml", Text: `
[plant]
states = ["temperature"]
inputs = ["watts"]
dynamics = { temperature = "(watts - 50*(temperature - 5)) / 40000" }

[limits]
watts = [0, 2000]

[start]
state = { temperature = [10, 25] }

[goal]
state = { temperature = 21 }
horizon = 1800
tolerance = 0.1

[control]
rate = 0.1
`})
	if err != nil {
		log.Fatal(err)
	}
	result, err := trainer.Train(context.Background(), p, trainer.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v, holding with %.0f W\n", result.Policy.Test.Status, result.Policy.Rest[0])
	// Output: passed, holding with 800 W
}

// A plant written in Go takes the place of plant.dynamics.
func ExampleTrain_plantInGo() {
	boat := plant.DynamicsFunc(func(dst, x, u []float64) { dst[0] = u[0] - x[0]*x[0]*x[0] })
	p, err := problem.ParseWith(problem.Source{Name: "boat.toml", Text: `
plant = { states = ["speed"], inputs = ["thrust"] }
limits = { thrust = [-2, 2] }
start = { state = { speed = [0, 2] } }
goal = { state = { speed = 1 }, horizon = 5, tolerance = 0.01 }
control = { rate = 10 }
`}, boat)
	if err != nil {
		log.Fatal(err)
	}
	result, err := trainer.Train(context.Background(), p, trainer.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Policy.Test.Successes, "of", result.Policy.Test.Runs)
	// Output: 1000 of 1000
}
