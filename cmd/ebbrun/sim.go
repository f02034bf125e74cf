package main

import (
	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/runtime/supervise"
)

// simWorld is a simulation of the policy's own plant, inside the loop process.
type simWorld struct{ plant *cli.PlantFlags }

func (*simWorld) addFlags(cmd *cobra.Command) string {
	cmd.Flags().Bool("sim", false, "control a simulation of the policy's own plant")
	return "sim"
}

func (*simWorld) adjust(s *supervise.Settings) error {
	s.Simulated = true
	return nil
}

func (*simWorld) Secure(*supervise.Setup) (supervise.Cutoff, error) { return supervise.Cutoff{}, nil }

func (w *simWorld) Open(s *supervise.Setup) (plant supervise.Plant, err error) {
	c, err := w.plant.Case(s.Problem, s.Policy.Goal)
	if err == nil {
		plant.Config.World, err = sim.NewWorld(s.Problem, s.Controller.Rate(), s.Policy.Rest, c)
	}
	return plant, err
}
