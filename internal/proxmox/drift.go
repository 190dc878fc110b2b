package proxmox

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// Drift is the difference between the state and a refresh, whatever the configuration says by now.
// An apply stores its refresh before it changes anything, as tofu does. If it then fails, the state no longer shows
// the drift. So a memo holds it from before that save until the object's change is made.

// Drift returns the objects of a plan that were changed behind our back. It needs no review, and writes nothing.
func (s *Session) Drift(ctx context.Context, p *plan.Plan) (all []review.Drifted) {
	for _, c := range p.Changes {
		// What is imported or forgotten was not refreshed, and what is tainted was never finished.
		stored := c.Addr.Resource.Mode == addr.Managed && !c.Stored.IsNull()
		if !stored || c.ImportID != "" || c.Action == plan.Forget || c.Cause == plan.Tainted {
			continue
		}
		if d := s.drifted(ctx, c); len(d.Deviations) > 0 || d.Doubt != review.NoDoubt {
			all = append(all, d)
		}
	}
	return all
}

func (s *Session) drifted(ctx context.Context, c *plan.Change) review.Drifted {
	d := review.Drifted{Change: c, VM: s.options.Names.VM(c.Addr)}
	earlier := s.recallDrift(c)
	switch {
	case guest.IsAny(c.Addr.Resource) && serverOf(c) == review.OtherServer:
		d.Doubt = review.ServerEdited
	case s.guests.MidChange(c):
		d.Doubt, d.Deviations = review.MidChange, impact.StillDrifted(c, earlier)
	case c.Refreshed.IsNull():
		gone := review.Deviation{Attribute: review.Existence, Was: true, Now: false, Fate: review.Kept}
		if c.Action == plan.Create {
			gone.Fate = review.Undone
		}
		d.Deviations = []review.Deviation{gone}
	default:
		d.Deviations = slices.Concat(
			impact.StillDrifted(c, earlier), s.freshDrift(ctx, c, earlier), s.strayDisks(ctx, c))
	}
	return d
}

// freshDrift returns what has changed since the state was saved. Where the state has
// taken in earlier drift, the value to compare with is the one from before that.
func (s *Session) freshDrift(ctx context.Context, c *plan.Change, earlier []review.Deviation) []review.Deviation {
	var fresh []review.Deviation
	for _, d := range impact.Drift(c, s.ignoredOf(c)) {
		i := slices.IndexFunc(earlier, func(e review.Deviation) bool { return e.Attribute == d.Attribute })
		if i >= 0 && d.Was == plain.Sensitive {
			continue // Two secrets read alike, so the earlier deviation stands for this one.
		}
		if i >= 0 && impact.SameValue(earlier[i].Now, d.Was) {
			d.Was = earlier[i].Was
			if impact.SameValue(d.Was, d.Now) {
				continue
			}
			if d.Contested() && impact.SameValue(d.Was, d.Planned) {
				d.Fate = review.Undone
			}
		}
		// HA moves guests by itself, and this configuration follows it.
		if d.Attribute == "node_name" && d.Fate == review.Kept && guest.IsAny(c.Addr.Resource) &&
			s.guests.UnderHA(ctx, c) {
			d.Fate = review.Ignored
		}
		fresh = append(fresh, d)
	}
	return fresh
}

// strayDisks returns the disks that were attached by hand, which no value of the provider's shows.
func (s *Session) strayDisks(ctx context.Context, c *plan.Change) []review.Deviation {
	if !guest.IsVM(c.Addr.Resource) {
		return nil
	}
	endpoint := s.servers.Endpoints(ctx).Endpoint(c.Provider)
	seen := s.gateway.SeenDisks(endpoint, guest.Of(c.Refreshed).Get("vm_id").Int())
	var drives []impact.Drive
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		drives = append(drives, impact.Drive{Interface: key, Volume: seen.Volume(key), Size: seen.Part(key, "size")})
	}
	return impact.AttachedByHand(c, drives, s.ignoredOf(c))
}

func (s *Session) ignoredOf(c *plan.Change) []cty.Path {
	block := s.options.Engine.Program.Config.Resource(c.Addr)
	switch {
	case block == nil:
		return nil
	case block.IgnoreAll:
		return []cty.Path{{}}
	}
	return block.Ignore
}

func driftKey(at addr.Instance, deposed string) string { return "drift " + plan.KeyOf(at, deposed) }

// storedDriftKey is the key of the memo that an earlier run may have left for an object.
func storedDriftKey(c *plan.Change) string { return driftKey(*cmp.Or(c.MovedFrom, &c.Addr), c.Deposed) }

// recallDrift returns none if the memo can't be read.
func (s *Session) recallDrift(c *plan.Change) (earlier []review.Deviation) {
	if s.options.Memos == nil || json.Unmarshal(s.options.Memos.Get(storedDriftKey(c)), &earlier) != nil {
		return nil
	}
	return earlier
}

// RememberDrift keeps the drift that an apply is about to store, and has yet to undo.
func (s *Session) RememberDrift(ctx context.Context, all []review.Drifted) {
	for _, d := range all {
		open := slices.DeleteFunc(slices.Clone(d.Deviations), func(one review.Deviation) bool {
			// An adoption contests nothing, and an object that has vanished stays in the state.
			adopts := s.options.Mode == engine.Adopt && one.Fate == review.Kept
			return !one.Contested() && !adopts || one.Attribute == review.Existence
		})
		if len(open) == 0 {
			continue
		}
		if s.options.Mode == engine.Adopt {
			open = append(open, s.recallDrift(d.Change)...)
		}
		memo, err := json.Marshal(open)
		if err == nil {
			err = s.options.Memos.Set(ctx, driftKey(d.Addr, d.Deposed), memo)
		}
		s.warnOfDriftMemo(err)
	}
}

// ForgetDrift drops what is remembered of an object that is now as its configuration has it.
func (s *Session) ForgetDrift(ctx context.Context, c *plan.Change) {
	if s.options.Mode != engine.Adopt {
		s.warnOfDriftMemo(s.options.Memos.Set(ctx, driftKey(c.Addr, c.Deposed), nil))
		s.warnOfDriftMemo(s.options.Memos.Set(ctx, storedDriftKey(c), nil))
	}
}

func (s *Session) warnOfDriftMemo(err error) {
	if err != nil {
		s.options.Log.Warn(fault.New(fault.State, "The record of drift was not updated", "%w", err).
			Then("No work is lost, but `fleet-vms drift` may take drift that this run leaves for an edit."))
	}
}
