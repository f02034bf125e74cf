// Package config reads the TOML files that users write, and turns every fault
// in them into one message with the file, the line, the key and the cause.
//
// A File is a tree of Values. Reading never fails on the spot: a Value that is
// absent or wrong gives zero, and the file remembers the first fault. So a
// reader states what it expects, and checks Err once a stage:
//
//	f, err := config.Load(path)
//	...
//	root := f.Root.Only("name", "sensor")
//	name := root.Get("name").Text()
//	for _, s := range root.Get("sensor").List() {
//		s.Only("chip", "scale")
//		chip := s.Need("chip").OneOf("as5600", "mpu6050")
//		scale := s.Get("scale").NumberOr(1)
//		if scale == 0 {
//			s.Get("scale").Failf("must not be 0")
//		}
//	}
//	return f.Err()
package config
