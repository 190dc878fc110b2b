package lifecycle

import (
	"context"

	"fleet.vms/internal/tofu/engine"
)

// Vet checks the create of a replace once more, now that all of it is known, and before the old guest goes.
func (a *Adapter) Vet(ctx context.Context, r *engine.Remote, create engine.Step) error {
	in, err := a.instance(ctx, r)
	if err != nil {
		return err
	}
	return in.checkNow(ctx, create)
}

func (k keyed) Vet(ctx context.Context, r *engine.Remote, create engine.Step) error {
	return k.guests.Vet(ctx, r, create)
}
