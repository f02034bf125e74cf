//go:build !unix

package emulate

// Without signals, another process holds its lines until it closes its board.
func alive(int) bool { return true }
