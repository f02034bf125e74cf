package driver

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"periph.io/x/conn/v3/gpio"

	"github.com/ebbctl/ebbctl/hil/board"
)

// Bridge is an H-bridge chip.
type Bridge string

// The supported bridges.
const (
	TB6612  Bridge = "tb6612"
	DRV8833 Bridge = "drv8833"
	L298N   Bridge = "l298n"
)

// Motor is a DC motor on an H-bridge. Its command is the signed duty, from -1 to 1; a positive one takes IN1 above IN2.
//
// With three wires, PWM goes to the TB6612's PWM pin or the L298N's enable pin, and IN1 and IN2 give the direction.
// With two, that pin is tied high (the DRV8833 has none), IN1 is modulated, and IN2 is modulated or a GPIO line.
type Motor struct {
	Bridge        Bridge
	PWM, IN1, IN2 board.Pin
	Frequency     float64 // Hz; by default 20000 for kernel PWM and 1000 on a PCA9685
}

func (c Motor) threeWires() bool { return c.PWM.Kind != board.Unwired }

// Linear reports whether the bridge brakes between pulses in both directions. Only then is the motor's mean voltage the
// duty times the supply, at any speed.
func (c Motor) Linear() bool {
	if c.threeWires() {
		return c.Bridge == TB6612
	}
	return modulates(c.IN2) || c.Bridge == L298N
}

// NeedsEnable reports whether only an enable line lets a second process stop the motor while the first one hangs.
func (c Motor) NeedsEnable() bool { return !c.threeWires() && c.IN2.Kind == board.GPIO }

// Pins implements [Output].
func (c Motor) Pins() []board.Pin {
	return slices.DeleteFunc([]board.Pin{c.PWM, c.IN1, c.IN2}, func(p board.Pin) bool { return p.Kind == board.Unwired })
}

// Clocks implements [Output]. The most is at a reversal, which a balancing robot makes all the time.
func (c Motor) Clocks() int { return pinClocks(c.PWM, c.PWM, c.IN1, c.IN2) }

func (c Motor) check() error {
	if _, err := choose("bridge", c.Bridge, TB6612, DRV8833, L298N); err != nil {
		return err
	}
	switch {
	case c.IN1.Kind == board.Unwired || c.IN2.Kind == board.Unwired:
		return fmt.Errorf("driver: a motor on a %s needs both IN1 and IN2", c.Bridge)
	case c.threeWires() && c.Bridge == DRV8833:
		return errors.New("driver: a drv8833 has no PWM pin: modulate IN1, or IN1 and IN2")
	case c.threeWires() && !modulates(c.PWM):
		return fmt.Errorf("driver: the %s's PWM pin needs kernel PWM or a PCA9685 channel, and %v is a plain line", c.Bridge, c.PWM)
	case !c.threeWires() && !modulates(c.IN1):
		return fmt.Errorf("driver: without a PWM pin, the %s's IN1 needs kernel PWM or a PCA9685 channel, and %v is a plain line", c.Bridge, c.IN1)
	}
	if err := checkPins(c.Pins(), c.Frequency); err != nil {
		return err
	}
	if c.NeedsEnable() && board.IdleLevel(c.IN2.Number) == gpio.High {
		return fmt.Errorf("driver: %v is high while nothing drives it, which on the %s's IN2 is full reverse: use GPIO9 to GPIO27", c.IN2, c.Bridge)
	}
	return nil
}

func (c Motor) open(k *bank) (Actuator, error) {
	var m motor
	var errs [3]error
	if c.threeWires() {
		m.pwm, errs[0] = k.pwm(c.PWM, c.Frequency, 0)
		m.in[0], errs[1] = k.level(c.IN1)
	} else {
		m.in[0], errs[1] = k.pwm(c.IN1, c.Frequency, 0)
	}
	if m.bothModulate = !c.threeWires() && modulates(c.IN2); m.bothModulate {
		m.in[1], errs[2] = k.pwm(c.IN2, c.Frequency, 0)
	} else {
		m.in[1], errs[2] = k.level(c.IN2)
	}
	return &m, cmp.Or(errs[:]...)
}

func (c Motor) switchOff(k *bank) error {
	zero := func(pin board.Pin) error { _, err := k.pwm(pin, c.Frequency, 0); return err }
	switch {
	case c.threeWires():
		return zero(c.PWM)
	case modulates(c.IN2):
		return errors.Join(zero(c.IN1), zero(c.IN2))
	}
	line, err := k.board.Output(c.IN2.Number, gpio.Low)
	if err != nil {
		return err // IN2 may be high, and then duty 0 is full reverse
	}
	return errors.Join(zero(c.IN1), line.Close())
}

// motor is off with every pin low. Brake would do as well, but two processes that halt at once must agree.
type motor struct {
	pwm          signal // nil with two wires
	in           [2]signal
	bothModulate bool
	direction    float64 // ±1 as the pins stand; 0 when halted
}

// Set halts the motor if a write fails, since half of a command can be full power.
func (m *motor) Set(command float64) error {
	if !finite(command) {
		return cmp.Or(m.Halt(), ErrCommand)
	}
	duty, direction := min(math.Abs(command), 1), math.Copysign(1, command)
	if command == 0 {
		direction = cmp.Or(m.direction, 1)
	}
	var err error
	if m.pwm != nil {
		err = m.steer(duty, direction)
	} else {
		err = m.modulate(duty, direction)
	}
	m.direction = direction
	if err != nil {
		_ = m.stop() // the first failure is the one to report
	}
	return err
}

// steer changes the direction pins only at duty 0.
func (m *motor) steer(duty, direction float64) error {
	if direction != m.direction {
		if err := m.pwm.SetDuty(0); err != nil {
			return err
		}
		if err := cmp.Or(m.in[0].SetDuty(max(direction, 0)), m.in[1].SetDuty(max(-direction, 0))); err != nil {
			return err
		}
	}
	return m.pwm.SetDuty(duty)
}

// modulate holds one input high where it can, and pulses the other low, so that the bridge brakes between pulses.
func (m *motor) modulate(duty, direction float64) error {
	held, level, pulsed, share := m.in[1], 1.0, m.in[0], 1-duty
	if direction > 0 && m.bothModulate {
		held, pulsed = pulsed, held
	} else if direction > 0 {
		level, share = 0, duty
	}
	// Both are written every time, since another process may have zeroed them.
	if err := held.SetDuty(level); err != nil {
		return err
	}
	return pulsed.SetDuty(share)
}

func (m *motor) Halt() error {
	err := m.stop()
	revive(m.pwm, m.in[0], m.in[1])
	return err
}

func (m *motor) stop() error {
	first, second := m.in[1], m.in[0]
	if m.bothModulate && m.direction > 0 {
		first, second = second, first // the input that is held high goes first
	}
	if m.pwm != nil {
		m.direction = 0
		return cmp.Or(rest(m.pwm, 0), rest(first, 0), rest(second, 0))
	}
	if err := rest(first, 0); err != nil {
		return err // its level is unknown, so either level on the other input could be full power
	}
	m.direction = 0
	return rest(second, 0)
}
