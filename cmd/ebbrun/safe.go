package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ebbctl/ebbctl/hil/rig"
	"github.com/ebbctl/ebbctl/internal/cli"
	"github.com/ebbctl/ebbctl/runtime/supervise"
)

func safeCommand() *cobra.Command {
	var emulate bool
	cmd := &cobra.Command{Use: "safe RIG", Short: "Switch every output of a rig off, whatever left it on", Args: cli.Args(1)}
	cmd.Flags().BoolVar(&emulate, "emulate", false, "try it on emulated chips")
	return clientCommand(cli.WithJSON(cmd), func(c *client, args []string) error {
		r, loadErr := rig.Load(args[0])
		switchOff := func() error { return loadErr }
		if loadErr == nil {
			b, err := openOutputs(r, emulate, nil)
			if err != nil {
				return err
			}
			defer b.Close() //nolint:errcheck // the outputs are off by then
			switchOff = func() error { return r.SwitchOff(b) }
		}
		// An armed loop would switch on again at its next tick. One that hangs must not
		// delay us, so the outputs go off both before and after it is told.
		_ = switchOff()
		sockets, findErr := c.sockets()
		if errors.Is(findErr, supervise.ErrNotRunning) {
			findErr = nil
		}
		_, disarmErr := disarmAll(cmd.Context(), sockets)
		switch err := errors.Join(switchOff(), findErr, disarmErr); {
		case loadErr != nil:
			return fmt.Errorf("the outputs may still be on: %w", err)
		case err != nil:
			return cli.Failed("the outputs may still be on: %w", err)
		}
		return cli.Report(cmd, map[string]any{"outputs": len(r.Actuators), "loops": len(sockets)}, func(w io.Writer) {
			fmt.Fprintf(w, "%d output(s) switched off, %d loop(s) disarmed\n", len(r.Actuators), len(sockets))
		})
	})
}
