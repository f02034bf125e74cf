// Package board hands out a Raspberry Pi's I2C buses, SPI ports, GPIO lines, edge queues and PWM channels.
//
// It uses only the kernel's own interfaces (i2c-dev, spidev, the GPIO character device and /sys/class/pwm), so the
// Pi 3, 4, 5 and Zero 2 take the same path and none needs root. Opening something may allocate and wait. Using it does
// not allocate, even when it fails: the error is then a bare errno.
package board
