package loop

import (
	"math"
	"time"
)

// Histogram counts durations, to three significant digits of nanoseconds. It holds
// no pointers, and its zero value is empty.
type Histogram struct {
	Count  int64
	Max    time.Duration
	counts [exact + decades*perDecade]int64
}

const (
	exact     = 100 // nanoseconds below this have a bucket each
	perDecade = 900 // the leading digits 100 to 999
	decades   = 9   // up to 100 s
)

// Add counts d. It does not allocate or block.
func (h *Histogram) Add(d time.Duration) {
	h.Count++
	h.Max = max(h.Max, d)
	h.counts[bucket(d)]++
}

func bucket(d time.Duration) int {
	decade := 0
	for ; d >= 1000; d /= 10 {
		decade++
	}
	return min(decade*perDecade+int(max(d, 0)), exact+decades*perDecade-1)
}

// Quantile returns the least duration that the share q of all does not exceed,
// rounded up to three digits.
func (h *Histogram) Quantile(q float64) time.Duration {
	remaining := max(1, int64(math.Ceil(q*float64(h.Count))))
	for i, count := range h.counts[:len(h.counts)-1] {
		if remaining -= count; remaining <= 0 {
			decade := max(0, i-exact) / perDecade
			top := time.Duration(i-decade*perDecade+1)*time.Duration(math.Pow10(decade)) - 1
			return min(top, h.Max)
		}
	}
	return h.Max
}

// Below returns the number of durations below d, which should have at most three
// significant digits.
func (h *Histogram) Below(d time.Duration) int64 {
	if d > h.Max {
		return h.Count
	}
	var sum int64
	for _, count := range h.counts[:bucket(d)] {
		sum += count
	}
	return sum
}
