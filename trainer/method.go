package trainer

import (
	"context"
	"fmt"
	"slices"

	"github.com/ebbctl/ebbctl/trainer/internal/learn"
	"github.com/ebbctl/ebbctl/trainer/internal/noise"
	"github.com/ebbctl/ebbctl/trainer/internal/pmp"
	"github.com/ebbctl/ebbctl/trainer/internal/recorded"
	"github.com/ebbctl/ebbctl/trainer/internal/rrt"
)

// method is a source of paths.
type method struct {
	name string
	// fits says how the method would go about the problem. Its error names why it cannot, and what would work.
	fits  func(*learn.Study) (plan string, err error)
	train func(context.Context, *learn.Session) (learn.Draft, error)
}

var methods = []method{
	{"pmp", pmp.Fits, pmp.Train},
	{"noise", noise.Fits, noise.Train},
	{"recorded", recorded.Fits, recorded.Train},
	{"rrt", rrt.Fits, rrt.Train},
}

// chooseMethod returns the method that the problem names or the one that auto picks.
func chooseMethod(s *learn.Study) (chosen method, plan string, err error) {
	name := s.Train.Method
	if name == "auto" {
		name = automatic(s)
	}
	i := slices.IndexFunc(methods, func(m method) bool { return m.name == name })
	if i < 0 {
		return method{}, "", fmt.Errorf("%s: train.method: there is no method %q", s.Source.Name, name)
	}
	if plan, err = methods[i].fits(s); err != nil {
		return method{}, "", fmt.Errorf("%s: train.method %s: %w", s.Source.Name, name, err)
	}
	return methods[i], plan, nil
}

// automatic names the method that suits the problem best.
func automatic(s *learn.Study) string {
	if s.Obstacles != nil && rrt.Suits(s) {
		return "rrt"
	}
	return "pmp"
}
