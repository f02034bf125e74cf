//go:build kernel

package kernel

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The tests watch the chip's registers, and so share no path with the code under test.
var (
	gpioRegisters = mapRegisters(0x3f200000)
	pwmRegisters  = mapRegisters(0x3020c000) // see testdata/pwm.dtsi
)

func mapRegisters(address int64) func() *[64]atomic.Uint32 {
	return sync.OnceValue(func() *[64]atomic.Uint32 {
		fd := must(unix.Open("/dev/mem", unix.O_RDWR|unix.O_SYNC|unix.O_CLOEXEC, 0))
		page := must(unix.Mmap(fd, address, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
		return (*[64]atomic.Uint32)(unsafe.Pointer(&page[0]))
	})
}

// Words of the BCM2835's registers.
const (
	gpioSet, gpioClear, gpioLevel = 7, 10, 13
	pwmControl, pwmRange, pwmData = 0, 4, 5
	pwmEnabled, pwmInverted       = 1 << 0, 1 << 4
)

// line is what the Pi does to a pin.
type line string

const (
	released line = "released"
	low      line = "low"
	high     line = "high"
)

func lineOf(pin int) line {
	const output = 1
	switch r := gpioRegisters(); {
	case r[pin/10].Load()>>(pin%10*3)&7 != output:
		return released
	case r[gpioLevel].Load()>>pin&1 == 0:
		return low
	}
	return high
}

// present puts a level on an input. QEMU's inputs read what was last set, and raise no interrupt.
func present(pin int, isHigh bool) {
	word := gpioClear
	if isHigh {
		word = gpioSet
	}
	gpioRegisters()[word].Store(1 << pin)
}

// dutyOf returns the share of the time for which a PWM channel is high.
func dutyOf(channel int) float64 {
	r := pwmRegisters()
	control := r[pwmControl].Load() >> (8 * channel)
	duty := 0.0
	if control&pwmEnabled != 0 {
		duty = float64(r[pwmData+4*channel].Load()) / float64(r[pwmRange+4*channel].Load())
	}
	if control&pwmInverted != 0 {
		return 1 - duty
	}
	return duty
}

func read(path string) string { return strings.TrimSpace(string(must(os.ReadFile(path)))) }
