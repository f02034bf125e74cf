package nn

import "golang.org/x/sys/cpu"

func supported() []*kernels {
	x := cpu.X86
	sets := []*kernels{&avx512, &avx2, &plain}
	switch {
	case !x.HasAVX2 || !x.HasFMA || !x.HasBMI1 || !x.HasBMI2:
		return sets[2:]
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL:
		return sets[1:]
	default:
		return sets
	}
}
