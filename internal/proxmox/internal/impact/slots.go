package impact

import (
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// ReviseSlots adds to a classic guest's Effect each volume whose slot one of its blocks would fill with another.
// filled are the volumes that it has in Proxmox or, in a create, gets from its source, without CDs.
// cloudInit is the interface of the cloud-init drive that it has or gets, or "".
func ReviseSlots(it *review.Item, v Verdict, filled []Drive, cloudInit string) {
	typ := it.Addr.Resource.Type
	before, after := guest.Read(typ, it.Before), guest.Read(typ, it.After)
	writes := func(block string) bool { return it.Action != plan.Update || v.Touches(block) }
	taken := map[string]string{}
	for iface, drive := range otherDrives(after, cloudInit) {
		if writes(drive.block) {
			taken[iface] = drive.name
		}
	}
	for _, d := range guest.SystemDrives {
		if it.Action == plan.Update && isMadeAnew(d, v, before, after) { // the create of a clone keeps them
			taken[d.Key] = "a blank " + d.Name
		}
	}
	for _, d := range filled {
		if strings.HasPrefix(d.Interface, "mp") && writes("mount_point") {
			if m, declared := after.Disk(d.Interface); declared && m.Store+":"+m.Volume != d.Volume {
				taken[d.Interface] = "another volume"
			}
		}
		if other, ok := taken[d.Interface]; ok {
			lose(it, d, review.Reason{Kind: review.Displaced, After: other})
		}
	}
}

// isMadeAnew reports whether an update gives a system drive a new volume. The provider
// asks for one with any change of the block, but for a change of its store, which is a move.
func isMadeAnew(d guest.SystemDrive, v Verdict, before, after guest.Guest) bool {
	was, will := before.Value.Get(d.Block), after.Value.Get(d.Block)
	store := will.Get("datastore_id").Text()
	switch {
	case !v.Touches(d.Block) || blank(will):
		return false
	case blank(was) || will.Unknown():
		return true
	case store != "" && store != was.Get("datastore_id").Text():
		return false
	}
	return slices.ContainsFunc(v.Keys, func(key string) bool {
		return strings.HasPrefix(key, d.Block+".") && key != d.Block+".datastore_id"
	})
}
