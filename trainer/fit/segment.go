package fit

import (
	"math"
	"slices"
	"sort"

	"github.com/ebbctl/ebbctl/plant/problem"
)

// track is a log with what the fit has made of it so far.
type track struct {
	*Log
	y         [][]float64 // by output, then row; NaN where there is no sample
	simulated [][]float64 // likewise
	state     [][]float64 // by state, then row: the best guess
	known     []bool      // per state: whether its guess is the log's sample, and not an estimate
}

func newTrack(l *Log, p *problem.Problem, outputs []string) *track {
	k := &track{Log: l}
	column := func(v float64) []float64 { return slices.Repeat([]float64{v}, len(l.t)) }
	for _, name := range outputs {
		y := l.measured[name]
		if y == nil {
			y = column(math.NaN())
		}
		k.y, k.simulated = append(k.y, y), append(k.simulated, column(math.NaN()))
	}
	rest, _, _ := p.Rest()
	for i, name := range p.Model.States {
		guess, y := column(0), l.measured[name]
		last := rest[i]
		if y != nil {
			last = y[slices.IndexFunc(y, finite)]
		}
		for row := range guess {
			if y != nil && finite(y[row]) {
				last = y[row]
			}
			guess[row] = last
		}
		k.state, k.known = append(k.state, guess), append(k.known, y != nil)
	}
	return k
}

// segment is a stretch of a run that is simulated from one initial state.
type segment struct {
	*track
	span
	first  int       // the run's first row, before which the input is unknown
	start  []float64 // the initial state
	weight float64   // below 1 for an outlier
}

// seed starts the segment from the track's guess at a row.
func (s *segment) seed(row int) {
	s.start = make([]float64, len(s.state))
	for i, guess := range s.state {
		s.start[i] = guess[row]
	}
}

// cut divides the tracks into segments of about the given length and at least fewest rows.
// It leaves out the beginning of each run, until the first input has arrived.
func cut(tracks []*track, seconds, delay float64, fewest int) (segments []*segment) {
	for _, k := range tracks {
		for _, run := range k.runs {
			from := run.from + sort.SearchFloat64s(k.t[run.from:run.to], k.t[run.from]+delay)
			rows := run.to - from
			if rows < fewest {
				continue
			}
			count := max(1, int(min(math.Round((k.t[run.to-1]-k.t[from])/seconds), float64(rows/fewest))))
			edge := func(i int) int { return from + int(int64(rows)*int64(i)/int64(count)) }
			for i := range count {
				s := &segment{track: k, span: span{edge(i), edge(i + 1)}, first: run.from, weight: 1}
				s.seed(s.from)
				segments = append(segments, s)
			}
		}
	}
	return segments
}

// thin returns at most count segments, spread over all. The golden ratio keeps
// them from falling in step with an experiment that repeats.
func thin(segments []*segment, count int) []*segment {
	if len(segments) <= count {
		return segments
	}
	few := make([]*segment, count)
	for i := range few {
		from, to := i*len(segments)/count, (i+1)*len(segments)/count
		few[i] = segments[from+int(math.Mod(float64(i)*math.Phi, 1)*float64(to-from))]
	}
	return few
}

// step is one step of the integrator, under the input of one row.
type step struct {
	length  float64
	stretch float64 // the derivative of length by the delay
	input   int
	sample  int // the row that is measured at its end, or −1
}

// steps appends the segment's steps, which end wherever a row is measured or an input
// arrives, and are at most longest. The first has no length, and measures the start.
// If the delay is free, steps of no length are kept for their derivative.
func (s *segment) steps(dst []step, delay, longest float64, free bool) []step {
	now, slack := s.t[s.from], 1e-6*s.interval
	input := s.first + max(0, sort.SearchFloat64s(s.t[s.first:s.to], now-delay-slack)-1)
	dst = append(dst, step{input: input, sample: s.from})
	moves := 0.0 // the derivative of now by the delay
	advance := func(to, toMoves float64, sample int) {
		parts := max(1, math.Ceil((to-now)/longest))
		for range int(parts) {
			dst = append(dst, step{(to - now) / parts, (toMoves - moves) / parts, input, -1})
		}
		dst[len(dst)-1].sample, now, moves = sample, to, toMoves
	}
	for row := s.from + 1; row < s.to; row++ {
		for ; input+1 < row && s.t[input+1]+delay < s.t[row]-slack; input++ {
			if arrival := s.t[input+1] + delay; free || arrival > now+slack {
				advance(arrival, 1, -1)
			}
		}
		advance(s.t[row], 0, row)
	}
	return dst
}
