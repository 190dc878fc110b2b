package lifecycle

import (
	"cmp"
	"context"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// Extend adds to a VM the EFI disk and the TPM that it has in Proxmox, once its configuration declares them.
// The provider reads them only if the state has their blocks, as a clone's does not. It would take the
// new blocks for new devices, and put blank volumes in the place of the boot entries and the keys.
//
// One of another kind can't be kept, and is left out: the plan then says that its volume is detached.
func (a *Adapter) Extend(
	ctx context.Context, r *engine.Remote, prior provider.Object, config cty.Value,
) (provider.Object, error) {
	var declared []guest.SystemDrive
	for _, d := range guest.SystemDrives {
		isNew := len(blocks(prior.Value, d.Block)) == 0 && len(blocks(config, d.Block)) > 0
		if isNew && !a.opts.Configuration.Ignores(r.Addr, d.Block) {
			declared = append(declared, d)
		}
	}
	if len(declared) == 0 {
		return prior, nil
	}
	in, err := a.instance(ctx, r)
	if err != nil {
		return prior, err
	}
	g := in.guest(prior.Value)
	options, err := in.pve.Config(ctx, g.Ref())
	if err != nil {
		return prior, unanswered(g, "read", err)
	}
	asked := prior
	var kept []string
	for _, d := range declared {
		wanted := cmp.Or(guest.Of(config).Get(d.Block, d.Kind).Text(), d.UsualKind)
		if options.Get(d.Key) != "" && strings.EqualFold(wanted, d.KindIn(options)) {
			block := newBlock(prior.Value, d.Block, attributes{d.Kind: cty.StringVal(wanted)})
			asked.Value = withBlocks(asked.Value, d.Block, block)
			kept = append(kept, d.Block)
		}
	}
	if len(kept) == 0 {
		return prior, nil
	}
	now, err := in.reread(ctx, asked)
	if err == nil {
		prior.Value = withFrom(prior.Value, now.Value, kept...)
	}
	return prior, err
}
