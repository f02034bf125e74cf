package parallel

import (
	"context"
	"errors"
	"testing"
)

func TestForDoesEachJobOnce(t *testing.T) {
	done := make([]int, 1000)
	totals := NewScratch(func() *int { return new(int) })
	err := For(t.Context(), len(done), func(worker, i int) {
		done[i]++
		*totals.Of(worker)++
	})
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for worker := range Workers() {
		total += *totals.Of(worker)
	}
	for i, times := range done {
		if times != 1 || total != len(done) {
			t.Fatalf("job %d ran %d times, and the workers counted %d jobs", i, times, total)
		}
	}
}

func TestForStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := For(ctx, 1<<30, func(_, _ int) { cancel() })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
}
