package nn

func supported() []*kernels { return []*kernels{&plain} }
