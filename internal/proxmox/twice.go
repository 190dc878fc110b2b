package proxmox

import (
	"cmp"
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// holding is one address at which the state has a guest, or is about to.
type holding struct {
	key      string
	provider addr.ProviderConfig
	guest    guest.Guest
	item     *review.Item // nil if the plan does not reach it
}

// heldTwice refuses to change or import a guest that the state also holds at another address.
// The way out is to forget one of the two, or to destroy both.
func (s *Session) heldTwice(ctx context.Context, r *review.Review) error {
	if !slices.ContainsFunc(r.Items, touches) {
		return nil
	}
	var faults fault.List
	for _, rivals := range s.sharedVMIDs(ctx, r) {
		for _, own := range rivals {
			if own.item == nil || !touches(own.item) {
				continue
			}
			for _, other := range rivals {
				if other.key == own.key || leavesWith(other.item, own.item) {
					continue
				}
				if s.guests.Same(ctx, own.provider, other.provider, own.guest, other.guest) {
					faults.Add(atTwoAddresses(own.item, other.key))
				}
			}
		}
	}
	return faults.Sorted().Err()
}

// touches reports whether an item writes to a guest that exists, or takes one into the state.
func touches(it *review.Item) bool {
	writes := it.Action == plan.Update || it.Destroys() || it.Owed
	return guest.IsAny(it.Addr.Resource) && (writes || it.ImportID != "") && !it.Before.IsNull()
}

func leavesWith(other, own *review.Item) bool {
	return other != nil && (other.Action == plan.Forget || other.Action == plan.Delete && own.Action == plan.Delete)
}

// sharedVMIDs returns the groups of holdings that have one VMID. Where the plan has read a guest, that reading counts.
func (s *Session) sharedVMIDs(ctx context.Context, r *review.Review) map[int][]holding {
	groups := map[int][]holding{}
	planned := map[string]*review.Item{}
	for _, it := range r.Items {
		if !guest.IsAny(it.Addr.Resource) {
			continue
		}
		planned[plan.KeyOf(*cmp.Or(it.MovedFrom, &it.Addr), it.Deposed)] = it
		if g := guest.Read(it.Addr.Resource.Type, it.Before); g.Exists {
			groups[g.VMID] = append(groups[g.VMID], holding{it.Key(), it.Provider, g, it})
		}
	}
	for vmid := range groups {
		for _, o := range s.guests.Stored(vmid) {
			key := plan.KeyOf(o.Addr, o.Deposed)
			if it := planned[key]; it == nil || it.Stored.IsNull() && it.Before.IsNull() {
				groups[vmid] = append(groups[vmid], holding{key, s.guests.ServerOf(ctx, o), guest.HeldBy(o), it})
			}
		}
	}
	return groups
}

func atTwoAddresses(it *review.Item, other string) error {
	f := fault.New(fault.Guard, "One VM is at two addresses", "%s is the same guest as %s.", it.Key(), other)
	f.VM, f.Address = it.VM, it.Addr.String()
	if it.ImportID != "" {
		return f.Then("Take it in at one address only. `fleet-vms state mv` gives a guest in the state another.")
	}
	return f.Then("Keep one of the two, and forget the other: vms_state=forgotten with vms_allow=%s:forget.",
		it.Handle())
}
