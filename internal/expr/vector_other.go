//go:build !amd64 || purego

package expr

const hasVectors = false

func encode(*code) []stage { return nil }

func interpret(*uint32, *Lane, *float64) {}
