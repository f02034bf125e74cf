package emulate_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ebbctl/ebbctl/hil/board"
	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/hil/emulate"
)

var (
	enable = driver.Enable{Pin: 25}
	wiring = driver.Motor{
		Bridge: driver.DRV8833,
		IN1:    board.Pin{Kind: board.PCA9685, Bus: 1}, IN2: board.Pin{Kind: board.KernelPWM, Number: 12},
	}
)

func mappedBench(path string, strict bool) *emulate.Bench {
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	defer func() { _ = file.Close() }()
	block := must(syscall.Mmap(int(file.Fd()), 0, emulate.SharedSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
	b := must(emulate.New(emulate.Config{Shared: block, StrictGPIO: strict}))
	must(b.AddPCA9685(1, 0))
	return b
}

// TestMain doubles as the process that runs the motor.
func TestMain(m *testing.M) {
	if path := os.Getenv("EMULATE_TEST_BLOCK"); path != "" {
		b := mappedBench(path, false).Board()
		fmt.Println(must(enable.Open(b)).On(), must(driver.OpenOutputs(b, wiring))[0].Set(0.5))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func TestOutputsOutliveTheirProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "block")
	equal(t, "error", os.WriteFile(path, make([]byte, emulate.SharedSize), 0o600), nil)
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), "EMULATE_TEST_BLOCK="+path)
	must(child.StdinPipe())
	output := bufio.NewReader(must(child.StdoutPipe()))
	if err := child.Start(); errors.Is(err, syscall.ENOEXEC) {
		t.Skip("the test binary runs under an emulator")
	}
	equal(t, "the child's errors", must(output.ReadString('\n')), "<nil> <nil>\n")

	b := mappedBench(path, false)
	stock, strict := must(b.AddMotor(wiring, &enable)), must(mappedBench(path, true).AddMotor(wiring, &enable))
	volts := func() [2]float64 { return [2]float64{stock.Volts(8, 0), strict.Volts(8, 0)} }

	equal(t, "error", child.Process.Signal(syscall.SIGSTOP), nil)
	equal(t, "volts while it is stopped", volts(), [2]float64{4, 4})
	equal(t, "allocations", testing.AllocsPerRun(10, func() { volts() }), 0)
	_, err := enable.Open(b.Board())
	equal(t, "its line is busy", errors.Is(err, board.ErrBusy), true)

	equal(t, "error", child.Process.Kill(), nil)
	_ = child.Wait()
	equal(t, "volts after its death", volts(), [2]float64{4, 0})
	equal(t, "error", driver.SwitchOff(b.Board(), wiring), nil)
	equal(t, "error", must(enable.Open(b.Board())).On(), nil)
	equal(t, "volts when switched off", volts(), [2]float64{})
}

func TestABadBlockIsRefused(t *testing.T) {
	for _, block := range [][]byte{{}, make([]byte, emulate.SharedSize-1), make([]byte, 2*emulate.SharedSize)[1:]} {
		if _, err := emulate.New(emulate.Config{Shared: block}); err == nil {
			t.Errorf("accepted a block of %d bytes", len(block))
		}
	}
}
