package nn

func supported() []*kernels { return []*kernels{&neon, &plain} }
