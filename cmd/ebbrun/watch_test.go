package main

import (
	"math"
	"strings"
	"testing"

	"github.com/ebbctl/ebbctl/runtime/record"
	"github.com/ebbctl/ebbctl/runtime/supervise"
)

func TestTheViewShowsValuesAndTheGuardThatTripped(t *testing.T) {
	var v view
	var picture string
	for _, lean := range []record.Number{-1, 0, 1} {
		picture = v.draw(&supervise.Status{
			States: []supervise.Value{{Name: "lean", Unit: "rad", Value: lean, Low: -1, High: 1}},
			Inputs: []supervise.Value{{Name: "volts", Value: record.Number(math.NaN()), High: record.Number(math.NaN())}},
			Guards: []string{"panic", "region"}, Trip: &supervise.Trip{Guard: "region", Reason: "too far"},
		})
	}
	for _, want := range []string{"1.0000 rad", "▁▅█", "-1 ------------# 1", "NaN", "panic  [REGION]", "too far", "lateness"} {
		if !strings.Contains(picture, want) {
			t.Errorf("%q is not in\n%s", want, picture)
		}
	}
}

func TestAPictureIsCutToTheTerminal(t *testing.T) {
	if got, want := screen("θθθθθθ\na\x1bb\nc\n", 5, 3), "\x1b[Hθθθθ\x1b[K\nab\x1b[K\n\x1b[J"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
