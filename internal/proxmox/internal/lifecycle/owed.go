package lifecycle

import (
	"context"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

const parallelLooks = 8

// MarkOwed adds to an assessed plan what earlier runs left undone. It sets
// Owed on each guest that still needs its restart, and strikes the restarts that are no longer needed.
func (a *Adapter) MarkOwed(ctx context.Context, items []*review.Item) error {
	if a.opts.Adopt {
		return nil // an adoption restarts nothing
	}
	var group errgroup.Group
	group.SetLimit(parallelLooks)
	for _, c := range items {
		if !guest.Is(c.Addr.Resource) || c.Deposed != "" {
			continue
		}
		typ := c.Addr.Resource.Type
		if u, ok := a.intents[c.Addr.String()]; ok && c.Cause == plan.Vanished && u.is(plan.Delete) && u.VMID == guest.Read(typ, c.Stored).VMID {
			c.Cause = "" // it did not vanish: a run destroyed it, with consent, and died before it could say so
		}
		before := guest.Read(typ, c.Before)
		if d, ok := a.debts[identity{c.Provider.String(), before.VMID}]; ok && (c.Action == plan.Keep || c.Action == plan.Update) {
			group.Go(func() error { return a.markOwed(ctx, c, d, before, guest.Read(typ, c.After)) })
		}
	}
	return group.Wait()
}

func (a *Adapter) markOwed(ctx context.Context, c *review.Item, d debt, before, after guest.Guest) error {
	switch {
	case before.Started && !after.Started: // the stop settles it, if it comes to that
	case !before.Started && after.Started:
		c.Owed, c.Down = true, true
		c.Reasons = append(c.Reasons, review.Reason{Kind: review.LeftDown, Details: d.reasons})
	case before.Started && !a.server(c).settled(ctx, d, before.Ref()):
		c.Owed, c.Restart, c.Impact = true, review.Now, c.Impact.Worse(review.ImpactRestart)
		c.Reasons = append(c.Reasons, review.Reason{Kind: review.RestartOwed, Details: d.reasons})
	case !a.opts.Check:
		return a.opts.Journal.Pay(ctx, d.address)
	}
	return nil
}

// server returns the server of a change whose guest was read in this run.
func (a *Adapter) server(c *review.Item) *server {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.servers[c.Provider]
}

// settled reports whether a running guest demonstrably needs d no more: the
// write never happened, or the guest was started anew since. In doubt it does.
func (s *server) settled(ctx context.Context, d debt, ref api.Ref) bool {
	if s == nil {
		return false
	}
	if d.Digest != "" {
		if config, err := s.Config(ctx, ref); err == nil && config.Get("digest") == d.Digest {
			return true
		}
	}
	status, err := s.Status(ctx, ref)
	if err != nil {
		return false
	}
	pending, err := s.Pending(ctx, ref)
	return err == nil && d.paidBy(ref.Node, status, len(pending) > 0)
}

// paidBy reads no clock, since the debt may come from another machine. A
// live migration also makes a new process, but leaves pending what was pending.
func (d debt) paidBy(node string, status api.Status, pending bool) bool {
	anew := int(status.PID) != d.PID || int(status.Uptime) < d.Uptime
	return status.Running() && anew && !pending && (node == d.Node || d.Pending)
}
