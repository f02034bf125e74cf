//go:build !amd64 && !arm64 && !arm

package nn

func supported() []*kernels { return []*kernels{&plain} }
