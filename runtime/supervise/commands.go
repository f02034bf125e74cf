package supervise

import (
	"context"
	"errors"
	"fmt"
)

func (s *supervisor) answer(_ context.Context, r *Request) error {
	switch r.Command {
	case "status":
		return nil
	case "disarm":
		err := s.motors.disable()
		s.ordering.Lock()
		defer s.ordering.Unlock()
		return errors.Join(err, s.order(disarm, nil))
	case "arm":
		s.ordering.Lock()
		defer s.ordering.Unlock()
		return s.motors.enable(func() error { return s.order(arm, nil) })
	}
	return fmt.Errorf("there is no command %q", r.Command)
}

type wait struct{}

func (s *supervisor) greet(context.Context, []float64) {}
