package board

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// pwmChip finds the header's PWM chip by its address. Its number varies, and on a Pi 5 a twin of it drives the fan.
func (b *linux) pwmChip() (dir string, pi5 bool, err error) {
	dirs, _ := filepath.Glob(b.path("sys/class/pwm/pwmchip*"))
	for _, dir := range dirs {
		device, _ := filepath.EvalSymlinks(filepath.Join(dir, "device"))
		if pi5 := strings.HasSuffix(device, "1f00098000.pwm"); pi5 || strings.HasSuffix(device, "20c000.pwm") {
			return dir, pi5, nil
		}
	}
	return "", false, pwmSystem.explain("the header's PWM chip", fs.ErrNotExist)
}

type pwmChannel struct {
	descriptor // of duty_cycle
	pin        int
	period     time.Duration
	text       [24]byte
}

func (b *linux) PWM(pin int, period time.Duration, duty float64) (PWM, error) {
	chip, pi5, err := b.pwmChip()
	if err != nil {
		return nil, err
	}
	number, err := PWMChannel(pin, pi5)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(chip, "pwm"+strconv.Itoa(number))
	c := b.channels[number]
	if c == nil {
		d, err := b.export(chip, dir, number)
		if err != nil {
			return nil, err
		}
		c = &pwmChannel{descriptor: d, pin: pin}
		b.channels[number] = c
		b.opened = append(b.opened, c)
	}
	if c.pin != pin {
		return nil, fmt.Errorf("board: GPIO%d and GPIO%d share PWM channel %d", c.pin, pin, number)
	}
	if err := c.start(dir, period, duty); err != nil {
		return nil, pwmSystem.explain(dir, err)
	}
	return c, nil
}

// export makes the channel's files appear, waits for udev to give them to our group, and opens duty_cycle.
func (b *linux) export(chip, dir string, number int) (descriptor, error) {
	// EBUSY: exported before, perhaps by a process that died with the motor running.
	if err := writeNumber(chip, "export", int64(number)); err != nil && !errors.Is(err, unix.EBUSY) {
		return descriptor{-1}, pwmSystem.explain(chip, err)
	}
	deadline := time.Now().Add(b.udevWait)
	for _, name := range []string{"period", "enable", "duty_cycle"} {
		for unix.Access(filepath.Join(dir, name), unix.W_OK) != nil && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
	return pwmSystem.open(filepath.Join(dir, "duty_cycle"))
}

func (c *pwmChannel) start(dir string, period time.Duration, duty float64) error {
	c.period = period
	if readText(filepath.Join(dir, "period")) != strconv.FormatInt(int64(period), 10) {
		// The kernel refuses a period below the duty, and any duty while the period is still 0.
		_ = c.SetDuty(0)
		if err := writeNumber(dir, "period", int64(period)); err != nil {
			return err
		}
	}
	if err := c.SetDuty(duty); err != nil {
		return err
	}
	// An inverted channel would turn duty 0 into full power.
	if polarity := readText(filepath.Join(dir, "polarity")); polarity == "inversed" {
		_ = writeNumber(dir, "enable", 0)
		if err := os.WriteFile(filepath.Join(dir, "polarity"), []byte("normal\n"), 0); err != nil {
			return err
		}
	}
	return writeNumber(dir, "enable", 1)
}

// SetDuty writes plain decimal, since the kernel reads a leading zero as octal.
func (c *pwmChannel) SetDuty(duty float64) error {
	var high int64
	if duty > 0 {
		high = int64(min(duty, 1)*float64(c.period) + 0.5)
	}
	_, err := unix.Pwrite(c.fd, append(strconv.AppendInt(c.text[:0], high, 10), '\n'), 0)
	return err
}

func writeNumber(dir, name string, n int64) error {
	return os.WriteFile(filepath.Join(dir, name), fmt.Appendln(nil, n), 0o644)
}
