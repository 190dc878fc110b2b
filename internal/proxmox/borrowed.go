package proxmox

import (
	"cmp"
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// borrowed refuses to destroy a guest whose volume another guest of the state has attached, and is to keep.
// Proxmox erases a volume with the VMID that it is named for, whoever uses it.
func (s *Session) borrowed(ctx context.Context, r *review.Review) error {
	owners := map[string][]*review.Item{}
	planned := map[string]*review.Item{}
	for _, it := range r.Items {
		planned[plan.KeyOf(*cmp.Or(it.MovedFrom, &it.Addr), it.Deposed)] = it
		lost := it.Erases
		if it.Action == plan.Replace { // A kept volume gets another name, which is the same loss to any other user.
			lost = slices.Concat(lost, it.Keeps)
		}
		for _, v := range lost {
			owners[v.ID] = append(owners[v.ID], it)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	var faults fault.List
	for _, o := range s.options.State.Objects() {
		key := plan.KeyOf(o.Addr, o.Deposed)
		it := planned[key]
		if !guest.IsAny(o.Addr.Resource) || it != nil && (it.Destroys() || it.Action == plan.Create) {
			continue
		}
		user := guest.HeldBy(o)
		if it != nil && !it.After.IsNull() {
			user = guest.Read(it.Addr.Resource.Type, it.After)
		}
		for _, d := range user.Disks {
			id := d.Store + ":" + d.Volume
			i := slices.IndexFunc(owners[id], func(owner *review.Item) bool {
				vmid := guest.Read(owner.Addr.Resource.Type, owner.Before).VMID
				isOther := vmid != user.VMID && vmid == guest.Owner(id)
				return isOther && s.servers.MayBeOne(ctx, owner.Provider, s.guests.ServerOf(ctx, o))
			})
			if i >= 0 {
				faults.Add(inUse(owners[id][i], id, key, d.Interface))
			}
		}
	}
	return faults.Sorted().Err()
}

func inUse(owner *review.Item, volume, user, iface string) error {
	loss := "destroy"
	if owner.Rebuild != nil {
		loss = "rebuild"
	}
	f := fault.New(fault.Guard, "Volume would be erased",
		"%s, which %s has attached at %s, would go with the %s of %s.", volume, user, iface, loss, owner.Name()).
		Then("Reassign the disk to that guest in Proxmox first, or take it out of that guest's configuration.")
	f.VM, f.Address = owner.VM, owner.Addr.String()
	return f
}
