//go:build !unix

package main

import "os"

func stoppingSignals() []os.Signal { return nil }
