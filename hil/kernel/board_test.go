//go:build kernel

package kernel

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"periph.io/x/conn/v3/gpio"

	"github.com/ebbctl/ebbctl/hil/board"
)

func open(t *testing.T) board.Board {
	b := must(board.Open(""))
	t.Cleanup(func() { check(b.Close()) })
	return b
}

func TestFacts(t *testing.T) {
	f := open(t).Facts()
	equal(t, "model", f.Model, "Raspberry Pi 3 Model B")
	equal(t, "GPIO", f.GPIO.Err, nil)
	equal(t, "PWM", f.PWM.Err, nil)
	equal(t, "outputs persist", f.OutputsPersist, persists)
}

func TestOutput(t *testing.T) {
	const pin = 16
	out := must(open(t).Output(pin, gpio.High))
	equal(t, "at first", lineOf(pin), high)
	equal(t, "allocations", testing.AllocsPerRun(3, func() { check(out.Out(gpio.Low)) }), 0)
	equal(t, "lowered", lineOf(pin), low)

	_, err := open(t).Output(pin, gpio.High)
	equal(t, "a second holder is refused", errors.Is(err, board.ErrBusy), true)
	equal(t, "after the refusal", lineOf(pin), low)

	check(out.Out(gpio.High))
	check(out.Close())
	equal(t, "closed", lineOf(pin), abandoned(high))
}

// abandoned is what becomes of a line when its holder lets go.
func abandoned(last line) line {
	if persists {
		return last
	}
	return released
}

func TestInputs(t *testing.T) {
	b := open(t)
	in, edges := must(b.Input(20, gpio.PullUp)), must(b.Edges(22, 21))
	for _, level := range []gpio.Level{gpio.High, gpio.Low} {
		present(20, bool(level))
		present(22, bool(level))
		present(21, bool(!level))
		equal(t, "allocations", testing.AllocsPerRun(3, func() {
			if must(in.Level()) != level || must(edges.Levels()) != [2]gpio.Level{level, !level} || len(must(edges.Drain())) != 0 {
				t.Error("a level is wrong, or an edge came from nowhere")
			}
		}), 0)
	}
}

// The kernel checks each write to a channel's files against the others, so their order matters.
func TestPWM(t *testing.T) {
	const pin, channel = 13, 1
	pwm := must(open(t).PWM(pin, time.Millisecond, 0.25))
	equal(t, "a new channel", dutyOf(channel), 0.25)
	equal(t, "allocations", testing.AllocsPerRun(3, func() { check(pwm.SetDuty(1)) }), 0)
	equal(t, "full duty", dutyOf(channel), 1)

	must(open(t).PWM(pin, 50*time.Microsecond, 0.5))
	equal(t, "taken over, with a period below the old duty", dutyOf(channel), 0.5)
	equal(t, "clocks in a period", pwmRegisters()[pwmRange+4*channel].Load(), 500)

	check(os.WriteFile(filepath.Join(open(t).Facts().PWM.Path, "pwm1/polarity"), []byte("inversed"), 0))
	check(pwm.SetDuty(0))
	equal(t, "inverted by another program", dutyOf(channel), 1)
	must(open(t).PWM(pin, 50*time.Microsecond, 0))
	equal(t, "taken over from that", dutyOf(channel), 0)
}
