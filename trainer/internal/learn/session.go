package learn

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/nn"
	"github.com/ebbctl/ebbctl/policy"
)

type (
	vector = algebra.Vector
	matrix = algebra.Matrix
)

// Session is one training run.
type Session struct {
	*Study
	Args policy.Args // the variables of the law
	Rand *rand.Rand  // for the method's own goroutine; see Fork

	// Hidden names the widths of the hidden layers; nil leaves them to the method.
	Hidden     []int
	Activation nn.Activation

	// Progress is told the stage, and the share of the whole work that is done.
	Progress func(stage string, done float64)
	// Trace, which may be nil, is told the figures behind each decision.
	Trace func(line string)

	Notes          []string // what the user should know about the result
	Regressed      int      // samples that regression has been through
	RegressionTime time.Duration

	restart func(start []float64) // see TrainRestarts
}

// Draft is the law that a method has learned.
type Draft struct {
	Law  policy.Law
	Cost string // the running cost that the method derived, if the problem has none
	// Seen is the envelope of the states that the law has learned from. If it is empty, the test finds the trained region.
	Seen policy.Region
}

// Notef adds a note for the user.
func (s *Session) Notef(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// Tracef passes a line to Trace.
func (s *Session) Tracef(format string, args ...any) {
	if s.Trace != nil {
		s.Trace(fmt.Sprintf(format, args...))
	}
}

// Fork returns a source of generators for parallel jobs. Each depends only on
// the session so far and on its number, so scheduling changes nothing.
func (s *Session) Fork() func(job int) *rand.Rand {
	seed := s.Rand.Uint64()
	return func(job int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(job)*0x9e3779b97f4a7c15)) }
}

// Starts draws fresh starts.
func (s *Session) Starts(count int) [][]float64 {
	const restartEvery = 6
	starts := s.draw(count, s.Rand)
	for n := restartEvery - 1; n < count && s.restart != nil; n += restartEvery {
		s.restart(starts[n])
	}
	return starts
}

// Cases draws fresh starts, each with its own parameters.
func (s *Session) Cases(count int) []Case {
	cases := make([]Case, count)
	for i, start := range s.Starts(count) {
		cases[i] = Case{Start: start, Params: s.DrawParams()}
	}
	return cases
}

// DrawParams draws parameters from their range of uncertainty. It returns nil if there is none.
func (s *Session) DrawParams() []float64 {
	if !s.Uncertain() {
		return nil
	}
	params := make([]float64, len(s.Model.Params))
	s.SampleParams(params, s.Rand)
	return params
}

// Listing stores a graph whose inputs are known to hold no Go function.
func Listing(in, out vector) (*expr.Listing, error) {
	listing, err := expr.List(in, out)
	if err != nil {
		return nil, fmt.Errorf("the law cannot be stored: %w", err)
	}
	return &listing, nil
}
