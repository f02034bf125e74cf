//go:build peers

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A contestant does some work. All those in a race do the same.
type contestant struct {
	name    string
	results []float64
	turn    func() float64 // does the work again, and returns the seconds for one unit of it
	leave   func()         // may be nil
}

// race lets the contestants take turns, and returns each one's best. Whatever else
// the machine does can only add to a turn, so many short ones give a steady minimum.
func race(rounds int, contestants ...contestant) []float64 {
	best := slices.Repeat([]float64{math.Inf(1)}, len(contestants))
	for range rounds {
		for i, c := range contestants {
			best[i] = min(best[i], c.turn(), c.turn()) // the first may pay for what the last contestant left
		}
	}
	for _, c := range contestants {
		if c.leave != nil {
			c.leave()
		}
	}
	return best
}

// timed returns the turn that calls work, which does so many units.
func timed(units int, work func()) func() float64 {
	return func() float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds() / float64(units)
	}
}

// agree ends the program unless the peers' results are within tolerance of ours.
func agree(ours []float64, tolerance float64, peers ...contestant) {
	for _, p := range peers {
		if len(p.results) != len(ours) {
			check(fmt.Errorf("%s gave %d results, not %d", p.name, len(p.results), len(ours)))
		}
		for i, v := range p.results {
			if !(math.Abs(v-ours[i]) <= tolerance) {
				check(fmt.Errorf("result %d is %g, but %s gave %g", i, ours[i], p.name, v))
			}
		}
	}
}

// startPeer enters another process. It reads the work, and answers with a line of
// results. Then it takes a turn for each empty line, and answers with the time.
func startPeer(cmd *exec.Cmd, work []byte) contestant {
	name := strings.Join(cmd.Args, " ")
	cmd.Stderr = os.Stderr
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	ask := func(request []byte) (numbers []float64) {
		_, _ = in.Write(request) // a peer that has died gives no answer either
		line, err := out.ReadString('\n')
		if err != nil {
			check(fmt.Errorf("%s gave no answer: %w", name, cmd.Wait()))
		}
		for word := range strings.FieldsSeq(line) {
			numbers = append(numbers, must(strconv.ParseFloat(word, 64)))
		}
		return numbers
	}
	return contestant{
		name: name, results: ask(work),
		turn:  func() float64 { return ask([]byte("\n"))[0] },
		leave: func() { check(in.Close()); check(cmd.Wait()) },
	}
}

// script returns the command that runs a Python peer, on one thread.
func script(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(*python, append([]string{must(filepath.Abs("bench/peers/python/" + name))}, args...)...)
	cmd.Dir = workshop // CasADi compiles in the present directory
	// These two would hold OpenBLAS to an older processor's kernels.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "OPENBLAS_CORETYPE=") || strings.HasPrefix(v, "OPENBLAS_L2_SIZE=")
	})
	cmd.Env = append(cmd.Env, "OMP_NUM_THREADS=1")
	return cmd
}

// jsonLine spells work for a Python peer.
func jsonLine(work any) []byte { return append(must(json.Marshal(work)), '\n') }

// numberLines spells work for a C++ peer.
func numberLines(rows ...[]float32) []byte {
	var text bytes.Buffer
	for _, row := range rows {
		fmt.Fprintln(&text, strings.Trim(fmt.Sprint(row), "[]"))
	}
	return text.Bytes()
}

// output runs a command to its end, and returns what it printed.
func output(cmd *exec.Cmd, input io.Reader) string {
	var messages strings.Builder
	cmd.Stdin, cmd.Stderr = input, &messages
	out, err := cmd.Output()
	if err != nil {
		check(fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &messages))
	}
	return string(out)
}
