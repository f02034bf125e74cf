package driver_test

import (
	"fmt"
	"time"

	"github.com/ebbctl/ebbctl/hil/driver"
	"github.com/ebbctl/ebbctl/hil/emulate"
)

// A driver reads an emulated chip as it would a real one. On a Pi, the board comes from board.Open.
func Example() {
	bench := must(emulate.New(emulate.Config{}))
	angle := must(must(bench.AddEncoder(5, 6, 1440)).Signal("angle"))
	wheel := must(driver.Encoder{A: 5, B: 6, CountsPerTurn: 1440}.Open(bench.Board()))

	angle.Value = 0.5
	bench.Advance(5 * time.Millisecond)
	samples := make([]driver.Sample, 1)
	err := wheel.Read(samples)
	fmt.Printf("%.4f rad, %v\n", samples[0].Value, err)
	// Output: 0.5018 rad, <nil>
}
