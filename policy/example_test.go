package policy_test

import (
	"fmt"
	"log"

	"github.com/ebbctl/ebbctl/policy"
)

func Example() {
	p, err := policy.Load("testdata/tanh.policy")
	if err != nil {
		log.Fatal(err)
	}
	law, err := p.NewEvaluator()
	if err != nil {
		log.Fatal(err)
	}
	u := make([]float64, len(p.Inputs))
	law.Eval(u, 0, []float64{0.1, 0})
	fmt.Printf("%v -> %v = %.2f\n", p.States, p.Inputs, u)
	// Output: [theta omega] -> [torque] = [-1.97]
}
