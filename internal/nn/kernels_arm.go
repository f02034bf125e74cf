package nn

import "golang.org/x/sys/cpu"

func supported() []*kernels {
	if !cpu.ARM.HasNEON { // ARMv6, as in the Raspberry Pi 1 and Zero
		return []*kernels{&plain}
	}
	return []*kernels{&neon, &plain}
}
