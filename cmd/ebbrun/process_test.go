//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ebbctl/ebbctl/internal/policytest"
)

func TestSignalsEndTheRunInOrder(t *testing.T) {
	t.Setenv("EBBRUN_SOCKETS", t.TempDir())
	path := filepath.Join(t.TempDir(), "p.policy")
	if err := policytest.LQR(t, policytest.Example(t, "pendulum")).Save(path); err != nil {
		t.Fatal(err)
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGTSTP} {
		cmd := exec.CommandContext(t.Context(), "ebbrun", "run", path, "--sim", "--json", "--log", "/dev/stderr")
		var stdout strings.Builder
		cmd.Stdout = &stdout
		pipe, _ := cmd.StderrPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		log := bufio.NewReader(pipe)
		_, _ = log.ReadString('\n') // the header
		_, _ = log.ReadString('\n') // the first tick
		_ = cmd.Process.Signal(signal)
		rest, _ := io.ReadAll(log)
		err := cmd.Wait()
		var report runReport
		_ = json.Unmarshal([]byte(stdout.String()), &report)
		if rows := 1 + strings.Count(string(rest), "\n"); err != nil || report.Ticks != int64(rows) {
			t.Errorf("%v: %v, with %d ticks reported and %d logged", signal, err, report.Ticks, rows)
		}
	}
}

func TestLinksNeitherTrainerNorPlotting(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "ebbctl/runtime/loop") {
		t.Fatalf("go list: %v", err)
	}
	for _, heavy := range []string{"ebbctl/trainer", "gonum.org/v1/plot", "ebbctl/examples"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("ebbrun links %s", heavy)
		}
	}
}
