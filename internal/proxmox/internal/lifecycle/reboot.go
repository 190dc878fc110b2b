package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

// deferral is a running guest whose restart is owed.
type deferral struct {
	in    *instance
	guest guest.Guest
	debt  debt
}

// Deferred reports whether this run applied c and left its restart owed.
func (a *Adapter) Deferred(c *review.Item) bool { return a.deferral(c) != nil }

func (a *Adapter) deferral(c *review.Item) *deferral {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deferred[c.Addr.String()]
}

// Reboot sends one reboot for a Deferred change, and does not wait: Proxmox
// completes it even if that ends this process. It touches no record, so it is
// for after the state is saved and unlocked. The next run sees the new start
// and strikes the debt.
//
// Calls must not overlap. A later one first waits until the guest of the one before is back.
func (a *Adapter) Reboot(ctx context.Context, c *review.Item) error {
	h := a.deferral(c)
	if h == nil {
		return errors.New("no restart was held back for " + c.Addr.String())
	}
	var err error
	if a.rebooted != nil {
		err = a.rebooted.awaitReboot(ctx)
	}
	if err == nil {
		_, err = h.in.pve.Reboot(ctx, h.guest.Ref())
	}
	if err == nil || api.IsUnreachable(err) { // a call that got no answer may have been heard
		a.rebooted = h
	}
	if err != nil {
		f := fault.New(fault.Remote, "VM was not rebooted", "%s has its new settings, and still needs a restart: %w.", label(h.guest), err).
			Then("Run again, or reboot it in Proxmox.")
		f.VM, f.Address = c.VM, c.Addr.String()
		return f
	}
	return nil
}

func (h *deferral) awaitReboot(ctx context.Context) error {
	in, g := h.in, h.guest
	err := in.await(ctx, g, "its reboot", agentTimeout(g), func() (bool, error) {
		status, err := in.pve.Status(ctx, g.Ref())
		return err == nil && h.debt.paidBy(g.Node, status, false) && in.ask(ctx, g, fullProbe).agentLevel >= h.debt.Agent, err
	})
	if err != nil {
		return fmt.Errorf("%s, which went first, is not back: %w", label(g), err)
	}
	return nil
}
