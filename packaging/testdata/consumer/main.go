// Consumer does the main job through the library, from a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer"
)

func main() {
	ctx := context.Background()
	pendulum := must(problem.Load(os.Args[1]))
	trained := must(trainer.Train(ctx, pendulum, trainer.Settings{}))
	if err := trained.Policy.Save("library.policy"); err != nil {
		log.Fatal(err)
	}
	hanging := []sim.Case{{Start: []float64{3.14, 0}}}
	outcome := must(sim.Trials(ctx, must(policy.Load("library.policy")), pendulum, hanging))[0]
	if !outcome.Success {
		log.Fatal(outcome.Reason)
	}
	fmt.Printf("upright after %.1f s\n", outcome.Settled)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
