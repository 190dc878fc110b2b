package run

import (
	"context"

	"fleet.vms/internal/tofu/plan"
)

// Made closes the operation of a create before its commands run. While that is open, a later run takes a tainted
// guest for one that is half made, and finishes it. One whose command failed, or was cut off, is to be replaced.
func (s *supervisor) Made(ctx context.Context, c *plan.Change) error {
	return s.Close(ctx, s.operationsOf(s.items[c])...)
}

func (s *supervisor) Output(c *plan.Change, line string) {
	s.log.Say(s.items[c].Name() + " (local-exec): " + line)
}
