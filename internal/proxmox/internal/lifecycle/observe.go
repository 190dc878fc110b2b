package lifecycle

import (
	"context"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

const defaultController = "virtio-scsi-pci"

// observe returns an existing guest as a create of planned would have stored it.
func (in *instance) observe(ctx context.Context, planned cty.Value, s sighting) (provider.Object, error) {
	found, err := in.observeWhole(ctx, planned, s)
	// A create stores none of the disks that a clone inherits without being told of them.
	if g := in.guest(planned); err == nil && isClone(g) && !g.Container && in.opts.Mode != engine.Adopt {
		found.Value = withDisks(found.Value, interfaces(planned))
	}
	return found, err
}

// observeWhole is observe with every disk that the guest has.
// It is an import that starts from the configuration rather than from
// nothing: the provider's read overwrites all that Proxmox stores and leaves
// the rest, such as migrate and agent.timeout, which else would plan a restart.
func (in *instance) observeWhole(ctx context.Context, planned cty.Value, s sighting) (provider.Object, error) {
	seed := with(cty.UnknownAsNull(planned), attributes{
		"id":        cty.StringVal(strconv.Itoa(s.ref.VMID)),
		"vm_id":     cty.NumberIntVal(int64(s.ref.VMID)),
		"node_name": cty.StringVal(s.ref.Node),
		// Where Proxmox has no value for these two, the read would leave ours and hide the difference.
		"hotplug": cty.NullVal(cty.String), "scsi_hardware": cty.NullVal(cty.String),
	})
	// A clone keeps its source's controller unless the configuration names another than the default.
	if g := in.guest(planned); isClone(g) && g.Value.Get("scsi_hardware").Text() == defaultController {
		seed = withFrom(seed, planned, "scsi_hardware")
	}
	if g := in.guest(seed); !g.Container && (len(g.Disks) > 0 || !isClone(g)) {
		// The read shows exactly the disks that it is given.
		there, _, others := compare(attached(s.config), interfaces(seed))
		disks := blocks(withDisks(seed, there), "disk")
		for _, name := range others {
			disks = append(disks, newBlock(seed, "disk", attributes{"interface": cty.StringVal(name)}))
		}
		seed = withBlocks(seed, "disk", disks...)
	}
	found, err := in.reread(ctx, provider.Object{Value: seed})
	if err != nil {
		return in.none(), err
	}
	return found, nil
}
