package fit

import (
	"context"
	"errors"
	"slices"
)

// smooth prepares the tracks for segments of the given length. Where an unstable mode would
// magnify the noise of a single sample, even the measured states start from estimates.
func (f *fitter) smooth(ctx context.Context, tracks []*track, length float64) error {
	if f.modes.growth*length > 2 {
		for _, k := range tracks {
			clear(k.known)
		}
	}
	return f.reveal(ctx, f.cut(tracks, length/3))
}

// reveal estimates the unmeasured states along the segments, for longer ones to start from.
func (f *fitter) reveal(ctx context.Context, segments []*segment) error {
	hidden := slices.DeleteFunc(slices.Clone(segments), func(s *segment) bool { return !slices.Contains(s.known, false) })
	if len(hidden) == 0 {
		return nil
	}
	p, err := f.evaluate(ctx, hidden, f.values, true)
	if err != nil {
		return err
	}
	// An unmeasured angle has false minima. A segment that fits badly may be in one,
	// and starts again from where the one before it ends, for as long as that helps.
	costs, usual := map[*segment]float64{}, quantile(0.25, p.levels())
	var suspects []*segment
	for i, level := range p.levels() {
		if s := p.segments[i]; level > 2*usual && s.from > s.first {
			suspects, costs[s] = append(suspects, s), p.shots[i].cost
		}
	}
	for range 8 {
		for _, s := range suspects {
			s.seed(s.from - 1)
		}
		if p, err = f.evaluate(ctx, suspects, f.values, false); err != nil {
			break
		}
		var better []*segment
		for i, s := range p.segments {
			if cost := p.shots[i].cost; cost < 0.9*costs[s] {
				better, costs[s], s.start = append(better, s), cost, p.shots[i].start
			}
		}
		if _, err = f.evaluate(ctx, better, f.values, true); err != nil {
			break
		}
	}
	if errors.Is(err, errNoSegment) {
		return nil
	}
	return err
}
