package lifecycle

import (
	"context"
	"slices"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/plan"
)

// MidChange reports whether a run has begun something that may explain how an object differs from the state.
func (a *Adapter) MidChange(c *plan.Change) bool {
	return slices.ContainsFunc(slices.Concat(a.open, a.aways), func(op *operation.Operation) bool {
		at, known := op.Addr()
		if !known || a.opts.Configuration.Destination(at).String() != c.Addr.String() {
			return false
		}
		restarts := op.Is(operation.Restart) && op.Step != operation.Away
		if c.Refreshed.IsNull() { // No update and no restart deletes a guest.
			return !restarts && !op.Is(operation.Update)
		}
		return !restarts || op.MayBeDown()
	})
}

// UnderHA reports whether the HA manager has a guest. In doubt it has not.
func (a *Adapter) UnderHA(ctx context.Context, c *plan.Change) bool {
	in, err := a.through(ctx, c.Provider, c.Key())
	if err != nil {
		return false
	}
	status, err := in.pve.Status(ctx, guest.Read(c.Addr.Resource.Type, c.Refreshed).Ref())
	return err == nil && status.HA.Managed != 0
}
