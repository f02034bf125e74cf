package transport

import (
	"context"

	"github.com/ebbctl/ebbctl/internal/nn"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

// teach regresses the actions, and returns the law.
func (l *lesson) teach(ctx context.Context, s *learn.Session) (policy.Law, error) {
	const steps = 40000
	form, err := l.form(s)
	if err != nil {
		return policy.Law{}, err
	}
	var samples []*learn.Samples
	for _, labels := range l.labels {
		samples = append(samples, &labels.Samples)
	}
	student, err := s.NewStudent(form, []int{64, 64, 64}, samples[:(len(samples)+7)/8]...)
	if err != nil {
		return policy.Law{}, err
	}
	data := student.Encode(samples...)
	s.Tracef("%d samples", len(data.Weight))
	// The loss is squared: only the mean of the actions moves the right distribution.
	loss, err := student.Fit(ctx, data, nn.FitSettings{Steps: steps, Rate: 0.005, Progress: func(step int) {
		if step%1000 == 0 {
			s.Progress("fitting", 0.3+0.4*float64(step)/float64(steps))
		}
	}})
	if err != nil {
		return policy.Law{}, err
	}
	s.Tracef("loss %.4g", loss)
	law, err := student.Law()
	if err != nil {
		return policy.Law{}, err
	}
	return law, s.AfterHorizon(&law)
}
