package stateops

import (
	"slices"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// along returns the moves of all else that changed its key with a renamed guest, such as its HA entry or its
// password. Left behind, each would be made a second time. A guest never follows another.
func (c command) along(m move, stored *state.State) (moves []move) {
	old, renamed := nameKey(m.from), nameKey(m.to)
	if old.IsZero() || renamed.IsZero() || old == renamed {
		return nil
	}
	configuration := c.NewEngine().Lookup(stored)
	for _, o := range stored.Objects() {
		_, movesAnyway := m.apply(o.Addr)
		companion := o.Addr.Resource.Mode == addr.Managed && !proxmox.IsAnyGuest(o.Addr.Resource)
		if movesAnyway || !companion || o.Deposed != "" {
			continue
		}
		to := withKey(o.Addr, old, renamed)
		if stored.Get(to) != nil || !configuration.Lacks(o.Addr) {
			continue
		}
		if _, declared := configuration.ProviderOf(to); declared {
			moves = append(moves, move{addr.Target(o.Addr), addr.Target(to)})
		}
	}
	return moves
}

// nameKey returns the innermost key of an address that is text, if there is one.
func nameKey(t addr.Target) (found addr.Key) {
	for _, step := range append(slices.Clip(t.Module), addr.Step{Key: t.Key}) {
		if _, isText := step.Key.AsString(); isText {
			found = step.Key
		}
	}
	return found
}

func withKey(i addr.Instance, old, renamed addr.Key) addr.Instance {
	i.Module = slices.Clone(i.Module)
	for n, step := range i.Module {
		if step.Key == old {
			i.Module[n].Key = renamed
		}
	}
	if i.Key == old {
		i.Key = renamed
	}
	return i
}
