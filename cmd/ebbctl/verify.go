package main

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/internal/atomicfile"
	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/trainer/verify"
)

func verifyCommand() *cobra.Command {
	var (
		settings     verify.Settings
		page, output string
	)
	cmd := cli.WithJSON(&cobra.Command{
		Use:   "verify POLICY",
		Short: "Gather the evidence that a policy works: success rate, cost and margins",
		Args:  cli.Args(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings.PolicyFile = args[0]
			if cmd.Flags().Changed("runs") && settings.Runs < 1 {
				return fmt.Errorf("--runs is %d; it must be at least 1", settings.Runs)
			}
			if err := checkVerifyOutputs(page, output, settings); err != nil {
				return err
			}
			pol, prob, err := cli.LoadPolicy(settings.PolicyFile, settings.ProblemFile)
			if err != nil {
				return err
			}
			ctx, stop := cli.Interruptible(cmd)
			defer stop()
			reports, finish := trainingReports(cmd.ErrOrStderr(), false)
			settings.Progress = reports.Progress
			result, err := verify.Run(ctx, pol, prob, settings)
			finish()
			if err != nil {
				return err
			}
			return reportVerification(cmd, result, page, output)
		},
	})
	cmd.Flags().IntVar(&settings.Runs, "runs", 0, "the number of runs behind the success rate (default 2000, or 10000 for a goal of samples)")
	cmd.Flags().Uint64Var(&settings.Seed, "seed", 1, "seed of the starts, the parameters and the noise")
	cmd.Flags().StringVar(&settings.ProblemFile, "problem", "", "test on this problem `file` instead of the policy's own")
	cmd.Flags().StringVar(&page, "report", "", "write the evidence, with figures, to this HTML `file`")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the policy with this test's result to this `file`, which may be POLICY itself")
	return cmd
}

func checkVerifyOutputs(page, output string, s verify.Settings) error {
	if output != "" {
		if err := checkOutput(output, s.ProblemFile); err != nil {
			return err
		}
	}
	if page == "" {
		return nil
	}
	pagePath, _ := filepath.Abs(page) // on failure both are empty, and nothing could be written
	if outputPath, _ := filepath.Abs(output); pagePath == outputPath {
		return fmt.Errorf("--report and -o both name %s", page)
	}
	return checkOutput(page, s.PolicyFile, s.ProblemFile)
}

func reportVerification(cmd *cobra.Command, r *verify.Result, page, output string) error {
	// Flush reports the text's error too.
	if err := cli.Report(cmd, r, func(w io.Writer) { _ = r.WriteText(w) }); err != nil {
		return err
	}
	if page != "" {
		if err := atomicfile.Write(page, r.WriteHTML); err != nil {
			return err
		}
	}
	if output != "" {
		if err := r.Policy.Save(output); err != nil {
			return err
		}
	}
	if !r.Passed {
		return cli.Failed("the policy failed verification")
	}
	return nil
}
