package nn

import "unsafe"

// line is the number of floats in a cache line and in the widest vector. Kernels work on whole lines.
const line = 16

// padded rounds n up to whole lines.
func padded(n int) int { return (n + line - 1) / line * line }

// aligned returns n zeros that start on a cache line, since a vector that straddles two lines costs two loads.
func aligned(n int) []float32 {
	s := make([]float32, n+line)
	skip := int(-uintptr(unsafe.Pointer(&s[0])) / 4 % line)
	return s[skip : skip+n : skip+n]
}

// asLanes views the start of s as n lanes.
func asLanes(s []float32, n int) []Lane {
	return unsafe.Slice((*Lane)(s[:n*Lanes]), n)
}
