package policy

import (
	"fmt"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/expr"
)

// Evaluator computes a policy's law. It holds scratch space, so each goroutine
// needs its own. Its methods do not allocate or block.
//
// Inputs come out within their limits, or as NaN if the state or the law is not
// finite: an overflow never becomes a full-scale command.
type Evaluator struct {
	policy *Policy
	end    float64 // the time from which the bare law holds

	law                             *expr.Scalar // (t, x, target, previous) -> u, the network included
	holder, restart, integral, miss *expr.Scalar // nil if absent

	setPoints   []int
	goal, shown []float64
	moved       bool // the goal is not the policy's own
}

// NewEvaluator checks the policy and compiles its law.
func (p *Policy) NewEvaluator() (*Evaluator, error) {
	e, err := p.compile()
	if err != nil {
		return nil, fmt.Errorf("invalid policy: %w", err)
	}
	return e, nil
}

func (p *Policy) compile() (*Evaluator, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	n, m := len(p.States), len(p.Inputs)
	args := NewArgs(n, m)
	setPoints := p.Moves.SetPoints()
	args.Target = expr.Vars("target", len(setPoints))
	features, network, err := p.Law.network(args)
	if err != nil {
		return nil, err
	}
	e := &Evaluator{policy: p, end: math.Inf(1), setPoints: setPoints, goal: slices.Clone(p.Goal), shown: make([]float64, n)}
	if p.Law.Timed {
		// A time summed tick by tick may fall just short of the horizon.
		e.end = p.Horizon - 1e-6/p.Rate
	}
	latched := expr.Vars("latched", n)
	for _, f := range []struct {
		name    string
		machine **expr.Scalar
		listing *expr.Listing
		in      [][]*expr.Expr
		extra   []*expr.Expr
		outputs int
	}{
		{"output", &e.law, &p.Law.Output, [][]*expr.Expr{{args.T}, args.X, args.Target, args.Previous}, slices.Concat(features, network), m},
		{"holder", &e.holder, p.Law.Holder, [][]*expr.Expr{args.X, latched}, nil, m},
		{"restart", &e.restart, p.Law.Restart, [][]*expr.Expr{args.X}, nil, 1},
		{"integral", &e.integral, p.Law.Integral, [][]*expr.Expr{args.X, args.Target}, nil, n},
		{"miss", &e.miss, p.Moves.Miss, [][]*expr.Expr{args.X}, nil, 1},
	} {
		if f.listing == nil {
			continue
		}
		out, err := apply(f.name, f.listing, append(slices.Concat(f.in...), f.extra...), f.outputs)
		if err != nil {
			return nil, err
		}
		*f.machine = expr.Compile(f.in, [][]*expr.Expr{out}).NewScalar()
	}
	e.Aim(p.Goal)
	return e, nil
}

// network returns the features and the network's outputs. The network is a node
// of the graph, so that one program computes what Features and Output share once.
func (l *Law) network(args Args) (features, outputs []*expr.Expr, err error) {
	if l.Net == nil {
		return nil, nil, nil
	}
	net := l.Net.NewEvaluator()
	if features, err = apply("features", &l.Features, args.Flat(), len(net.In)); err != nil {
		return nil, nil, err
	}
	// Standardising the features is a third of a small law's graph, and costs next to nothing here.
	raw, standard := make([]*expr.Expr, len(features)), make([]struct{ shift, scale float64 }, len(features))
	for i, f := range features {
		raw[i], standard[i].shift, standard[i].scale = f.Affine()
	}
	call := &expr.Func{In: len(net.In), Out: len(net.Out), F: func(out, in []float64) {
		dst, in := net.In[:len(standard)], in[:len(standard)]
		for i, s := range standard {
			dst[i] = float32((in[i] + s.shift) * s.scale)
		}
		net.Run()
		for i, v := range net.Out {
			out[i] = float64(v)
		}
	}}
	return features, call.Call(raw), nil
}

func apply(name string, l *expr.Listing, in []*expr.Expr, outputs int) ([]*expr.Expr, error) {
	out, err := l.Apply(in)
	if err != nil {
		return nil, fmt.Errorf("law.%s: %w", name, err)
	}
	if len(out) != outputs {
		return nil, fmt.Errorf("law.%s has %d outputs, not %d", name, len(out), outputs)
	}
	return out, nil
}

// Aim gives the law a goal that [Policy.CheckGoal] has passed. Eval then leads to it.
// The other methods learn only its set-points, and take states from [Policy.Show].
func (e *Evaluator) Aim(goal []float64) {
	copy(e.goal, goal)
	e.moved = !slices.Equal(e.goal, e.policy.Goal)
	for k, i := range e.setPoints {
		e.law.In[2][k] = e.policy.Moves.States[i].nearest(goal[i])
	}
	if e.integral != nil {
		copy(e.integral.In[1], e.law.In[2])
	}
}

// Within reports whether x is within tolerance of the policy's own goal.
func (e *Evaluator) Within(x []float64) bool { return e.miss != nil && run(e.miss, x)[0] <= 1 }

// Eval sets u to the bare law at state x, t seconds into a run. The slices follow
// the order of the policy's Inputs and States.
func (e *Evaluator) Eval(u []float64, t float64, x []float64) {
	if e.moved {
		e.policy.Show(e.shown, x, e.goal)
		x = e.shown
	}
	if t >= e.end {
		e.Hold(u, x, x)
	} else {
		e.Steer(u, max(t, 0), x, e.policy.Rest)
	}
}

// Steer sets u to the law's input before its horizon, given the input last commanded.
func (e *Evaluator) Steer(u []float64, t float64, x, previous []float64) {
	e.law.In[0][0] = t
	copy(e.law.In[1], x)
	copy(e.law.In[3], previous)
	e.law.Run()
	e.clamp(u, e.law.Out[0], x)
}

// Hold sets u to a timed law's input from its horizon on, given the state then.
func (e *Evaluator) Hold(u, x, latched []float64) {
	if e.holder == nil {
		e.clamp(u, e.policy.Rest, x)
		return
	}
	copy(e.holder.In[1], latched)
	e.clamp(u, run(e.holder, x), x)
}

// Restarts reports whether a timed law that has passed its horizon should run again.
func (e *Evaluator) Restarts(x []float64) bool {
	return e.restart != nil && run(e.restart, x)[0] > 0
}

// Integrand returns the rate of the law's offset z, or nil if it has none. The
// slice is valid until the next call.
func (e *Evaluator) Integrand(x []float64) []float64 {
	if e.integral == nil {
		return nil
	}
	return run(e.integral, x)
}

func run(s *expr.Scalar, x []float64) []float64 {
	copy(s.In[0], x)
	s.Run()
	return s.Out[0]
}

func (e *Evaluator) clamp(u, raw, x []float64) {
	known := finite(x...)
	for i, v := range raw {
		if !known || !finite(v) {
			v = math.NaN()
		}
		u[i] = min(max(v, e.policy.Low[i]), e.policy.High[i])
	}
}
