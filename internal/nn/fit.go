package nn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"
)

// FitSettings control [Fit]. Zero means the default.
type FitSettings struct {
	Steps    int     // 1000
	Batch    int     // rows a step, rounded up to a multiple of [Lanes]; 256
	Rate     float64 // the peak, reached after a short warm-up and followed by half a cosine to zero; 0.003
	Huber    float64 // the error beyond which the loss grows linearly; by default it is the squared error throughout
	Seed     uint64
	Workers  int            // the most goroutines to use; GOMAXPROCS
	Progress func(step int) // called after each step with the number done, on the caller's goroutine
}

// FitResult describes a run of [Fit].
type FitResult struct {
	Loss    float64 // the weighted mean over rows and outputs, in the last twentieth of the steps
	Samples int     // steps done × batch
	Elapsed time.Duration
}

// Fit trains n on d by Adam, from its present weights. The new weights do not depend on scheduling or on the number
// of workers. If ctx ends first, n keeps the steps done so far, and Fit returns the context's error.
func Fit(ctx context.Context, n *Net, d Data, s FitSettings) (FitResult, error) {
	start := time.Now()
	if s.Steps < 0 || s.Batch < 0 || s.Workers < 0 || !(s.Rate >= 0) || !(s.Huber >= 0) {
		return FitResult{}, fmt.Errorf("nn: steps %d, batch %d, workers %d, rate %g and Huber width %g must not be negative",
			s.Steps, s.Batch, s.Workers, s.Rate, s.Huber)
	}
	s.Steps, s.Batch, s.Rate = cmp.Or(s.Steps, 1000), cmp.Or(s.Batch, 256), cmp.Or(s.Rate, 0.003)
	s.Batch = (s.Batch + Lanes - 1) / Lanes * Lanes
	in, out := n.Widths[0], n.Widths[len(n.Widths)-1]
	rows, err := d.check(in, out)
	if err != nil {
		return FitResult{}, fmt.Errorf("nn: %w", err)
	}

	limit := int(min(int64(rows), int64(s.Steps)*int64(s.Batch)))
	r := newRegression(n, newDeck(d, in, out, limit, rand.New(rand.NewPCG(s.Seed, 0))), s)
	defer r.team.dismiss()

	var result FitResult
	scored := max(1, s.Steps/20)
	for step := 0; step < s.Steps && ctx.Err() == nil; step++ {
		if step == s.Steps-scored {
			r.takeLoss()
		}
		r.step(s.Rate * schedule(step, s.Steps))
		result.Samples += s.Batch
		if s.Progress != nil {
			s.Progress(step + 1)
		}
	}
	result.Elapsed = time.Since(start)
	if err := ctx.Err(); err != nil {
		return result, err
	}
	result.Loss = r.takeLoss() / (float64(scored) * float64(s.Batch*out))
	if slices.ContainsFunc(n.Params, notFinite) {
		return result, fmt.Errorf("nn: training diverged at the rate %g", s.Rate)
	}
	return result, nil
}

// schedule returns the share of the peak rate to use at a step.
func schedule(step, steps int) float64 {
	warmUp := min(200, steps/20)
	if step < warmUp {
		return float64(step+1) / float64(warmUp+1)
	}
	return (1 + math.Cos(math.Pi*float64(step-warmUp)/float64(steps-warmUp))) / 2
}

// A regression splits each batch into shards, whose number depends only on the batch size. Each shard has its own
// gradient, and these are summed in a fixed order, so it does not matter which worker computes which.
type regression struct {
	deck   *deck
	hand   []int        // the cards of this step
	limits [][3]float32 // per output, for the residual kernel
	tiles  []*Tile      // per worker
	grads  [][]float32  // per shard
	losses [][]float32  // per shard and lane, summed since takeLoss
	adam   *Adam
	team   *team

	differentiateJob, updateJob job // bound once, so that a step does not allocate
}

// A shard of fewer cards would spend too much of its time on passing the gradient between cores.
const cardsPerShard, maxShards = 2, 32

func newRegression(n *Net, d *deck, s FitSettings) *regression {
	r := &regression{deck: d, hand: make([]int, s.Batch/Lanes), adam: NewAdam(n)}
	r.differentiateJob, r.updateJob = r.differentiate, r.update
	for o := range d.out {
		low, high := d.data.bounds(o)
		r.limits = append(r.limits, [3]float32{low, high, float32(cmp.Or(s.Huber, math.MaxFloat32))})
	}
	shards := 1 // a power of two, as numbers of cores mostly are
	for shards < maxShards && 2*shards*cardsPerShard <= len(r.hand) {
		shards *= 2
	}
	for range shards {
		r.grads = append(r.grads, aligned(len(n.Params)))
		r.losses = append(r.losses, aligned(Lanes))
	}
	workers := min(cmp.Or(s.Workers, shards), shards, runtime.GOMAXPROCS(0))
	for range workers {
		r.tiles = append(r.tiles, n.NewTile())
	}
	r.team = newTeam(workers, shards)
	r.team.run(func(_, shard int) {
		from, to := share(len(d.order), shard, shards)
		for i := from; i < to; i++ {
			d.fill(i)
		}
	})
	return r
}

// share returns the range of part i, when n things are split evenly into parts.
func share(n, i, parts int) (from, to int) { return n * i / parts, n * (i + 1) / parts }

func (r *regression) step(rate float64) {
	r.deck.deal(r.hand)
	r.adam.begin(rate)
	r.team.run(r.differentiateJob)
	r.team.run(r.updateJob)
}

// differentiate sets a shard's gradient. Adam ignores its scale, so it is a sum and not a mean.
func (r *regression) differentiate(worker, shard int) {
	t := r.tiles[worker]
	product := t.kernels.product
	from, to := share(len(r.hand), shard, len(r.grads))
	for _, card := range r.hand[from:to] {
		in, labels, weights := r.deck.card(card)
		copy(t.values[0], in)
		t.Forward()
		for o := range t.Out {
			t.kernels.residual(t.DOut[o][:], r.losses[shard], t.Out[o][:], labels[o*Lanes:], weights, r.limits[o][:])
		}
		t.backward(product, r.grads[shard])
		product = t.kernels.addProduct
	}
}

// update sums the shards' gradients for one part of the parameters, and steps it.
func (r *regression) update(_, part int) {
	sum := r.grads[0]
	from, to := share(len(sum)/line, part, len(r.grads))
	from, to = from*line, to*line
	for _, grad := range r.grads[1:] {
		active.add(sum[from:to], grad[from:])
	}
	r.adam.update(sum, from, to)
}

// takeLoss returns the loss summed since the last call.
func (r *regression) takeLoss() (sum float64) {
	for _, lanes := range r.losses {
		for _, loss := range lanes {
			sum += float64(loss)
		}
		clear(lanes)
	}
	return sum
}
