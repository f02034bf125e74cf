//go:build !amd64

package nn

func supported() []*kernels { return []*kernels{&plain} }
