package lifecycle

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// The provider keeps disks in a list, and a volume's name stays with its
// position there. A disk that moves in the list would get another's volume.
// So the provider only ever sees lists in which no disk moves: those that stay
// come first, in one order on both sides.

// planPaired plans a change with each disk paired to the one at the same interface.
func planPaired(
	ctx context.Context, r *engine.Remote, prior provider.Object, config cty.Value,
) (provider.Planned, error) {
	was, want := interfaces(prior.Value), interfaces(config)
	pairable := len(was) > 0 && len(want) > 0 && !slices.Contains(want, "")
	if !guest.IsVM(r.Addr.Resource) || !pairable || slices.Equal(was, want) {
		return r.Plan(ctx, prior, config)
	}
	kept, added, removed := compare(was, want)
	sent := prior
	sent.Value = withDisks(prior.Value, kept)
	planned, err := r.Plan(ctx, sent, withDisks(config, slices.Concat(kept, added)))
	if err != nil {
		return planned, err
	}
	if len(added)+len(removed) == 0 && planned.Value.GetAttr("disk").RawEquals(sent.Value.GetAttr("disk")) {
		want = was // a new order alone is no change, as for OpenTofu
	}
	planned.Value = withDisks(planned.Value, want)
	planned.RequiresReplace = renumbered(planned.RequiresReplace, slices.Concat(kept, added), want)
	return planned, nil
}

// aligned returns both sides of an update as the provider must get them.
func aligned(prior, planned cty.Value) (cty.Value, cty.Value) {
	was, want := interfaces(prior), interfaces(planned)
	if slices.Equal(was, want) {
		return prior, planned
	}
	kept, added, removed := compare(was, want)
	// The provider finds what to detach by asking Proxmox. A removed disk is
	// only there to make the lists differ, and must not face a new one.
	removed = slices.DeleteFunc(removed, func(name string) bool { return len(added) > 0 || name == "" })
	return withDisks(prior, slices.Concat(kept, removed)), withDisks(planned, slices.Concat(kept, added))
}

// interfaces lists the interfaces of a VM's disks. It has "" for one that is
// unknown, or that a refresh found detached.
func interfaces(v cty.Value) []string {
	var names []string
	for _, disk := range blocks(v, "disk") {
		names = append(names, guest.Of(disk).Get("interface").Text())
	}
	return names
}

func compare(was, want []string) (kept, added, removed []string) {
	for _, name := range want {
		if slices.Contains(was, name) {
			kept = append(kept, name)
		} else {
			added = append(added, name)
		}
	}
	removed = slices.DeleteFunc(slices.Clone(was), func(name string) bool { return slices.Contains(want, name) })
	return kept, added, removed
}

// withDisks returns a VM with those of its disks that are at the given interfaces, in that order.
func withDisks(v cty.Value, order []string) cty.Value {
	names := interfaces(v)
	disks := blocks(v, "disk")
	if slices.Equal(names, order) {
		return v
	}
	var list []cty.Value
	for _, name := range order {
		if i := slices.Index(names, name); i >= 0 {
			list = append(list, disks[i])
		}
	}
	return withBlocks(v, "disk", list...)
}

// renumbered moves paths into the disk list from one order to another.
func renumbered(paths []cty.Path, from, to []string) []cty.Path {
	paths = slices.Clone(paths)
	for n, path := range paths {
		for i, name := range from {
			if path.HasPrefix(cty.GetAttrPath("disk").IndexInt(i)) {
				paths[n] = append(cty.GetAttrPath("disk").IndexInt(slices.Index(to, name)), path[2:]...)
			}
		}
	}
	return paths
}

var drivePattern = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)

// attached lists the interfaces at which a VM really has a disk. The provider
// shows only those that it was told of, yet detaches the others in any change to a disk.
func attached(config api.Config) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(config)), func(key string) bool {
		return !drivePattern.MatchString(key) || !config.HasDisk(key)
	})
}
