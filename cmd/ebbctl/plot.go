package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/internal/chart"
	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/internal/table"
	"github.com/ebbctl/ebbctl/plant/problem"
)

func plotCommand() *cobra.Command {
	var (
		output, policyPath string
		columns            []string
	)
	cmd := &cobra.Command{
		Use:   "plot LOG -o PICTURE",
		Short: "Draw a run's log",
		Args:  cli.Args(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := cmp.Or(chart.CheckPath(output), cli.KeepInput(output, args[0], policyPath)); err != nil {
				return err
			}
			log, err := table.Load(args[0], table.Want{Required: append([]string{"t"}, columns...), Others: columns == nil, NonFinite: true})
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(log.Columns, func(c string) bool { return strings.HasSuffix(c, ".goal") }); columns == nil && i > 0 {
				log.Columns = log.Columns[:i] // the rest is for replay
			}
			var prob *problem.Problem
			if policyPath != "" {
				if _, prob, err = cli.LoadPolicy(policyPath, ""); err != nil {
					return err
				}
			}
			figure, err := chart.Log(log, prob)
			if err != nil {
				return err
			}
			figure.Title = strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0]))
			return figure.Save(output)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write this .png or .svg `file`")
	cmd.Flags().StringSliceVar(&columns, "columns", nil, "draw only these `columns`")
	cmd.Flags().StringVar(&policyPath, "policy", "", "show the units and limits of this policy `file`")
	_ = cmd.MarkFlagRequired("output") // the flag exists
	return cmd
}
