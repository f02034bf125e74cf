package record

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"

	"github.com/ebbctl/ebbctl/internal/clock"
	"github.com/ebbctl/ebbctl/internal/table"
)

const drainPeriod = 20 * time.Millisecond

// Drain writes the ring's rows to out as CSV, on a goroutine of its own that does
// not allocate. The function that it returns writes the last rows, and reports how
// many were lost in all, to a full ring or a failed write, and the first error.
func Drain(out io.Writer, columns []string, ring *Ring) (stop func() (dropped int64, err error)) {
	var (
		stopping atomic.Bool
		popped   int64
	)
	done := make(chan error, 1)
	lines := &lineCounter{out: out}
	w, row := table.NewWriter(lines, columns), make([]float64, ring.width)
	go func() {
		for {
			last := stopping.Load()
			for ; ring.Pop(row); popped++ {
				_ = w.Write(row) // Flush reports the error too
			}
			if err := w.Flush(); last {
				done <- err
				return
			}
			clock.SleepUntil(clock.Now() + drainPeriod) // time.Sleep allocates now and then
		}
	}()
	return func() (int64, error) {
		stopping.Store(true)
		err := <-done
		written := max(0, lines.count-1) // less the header
		return ring.Dropped() + popped - written, err
	}
}

// lineCounter counts the lines that out has really taken.
type lineCounter struct {
	out   io.Writer
	count int64
}

func (c *lineCounter) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	c.count += int64(bytes.Count(p[:n], []byte{'\n'}))
	return n, err
}
