package lifecycle

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// isHalfMade reports whether a create's guest still lacks a call, other than its start.
func (in *instance) isHalfMade(
	ctx context.Context, op *operation.Operation, want guest.Guest, s sighting,
) (bool, error) {
	if op.Mark != "" || !isClone(want) {
		return s.marked(op), nil
	}
	// The first release recorded no step, but it too started a clone only when that was whole.
	status, err := in.pve.Status(ctx, s.ref)
	if err != nil {
		return false, unanswered(op.Guest(), "read", err)
	}
	return !status.Running(), nil
}

// complete finishes the guest of an unsettled create, and returns it as that create would have.
func (in *instance) complete(
	ctx context.Context, step engine.Step, op *operation.Operation, s sighting,
) (provider.Object, error) {
	in.own(op.VMID)
	planned := step.Planned.Value
	var made provider.Object
	var err error
	if op.Step == operation.Made || !isClone(in.guest(planned)) {
		made, err = in.observe(ctx, planned, s)
	} else if made, err = in.configure(ctx, step, s); err == nil {
		// It has other MACs now, and may be on another node.
		s, err = in.lookWhenIdle(ctx, in.guest(made.Value), op.Record.Time)
	}
	if err != nil {
		return in.none(), err
	}
	if op.Mark == "" {
		return made, nil
	}
	made.Value = in.convertClone(ctx, made, step.Config, s)
	return in.unmark(ctx, made, planned, op, s)
}

// configure writes a clone's settings, as the provider would have after the clone itself. It is an update
// that no plan has a say in: a plan would replace the guest for a snippet that was never written,
// and ignore_changes would keep what the guest inherited.
func (in *instance) configure(ctx context.Context, step engine.Step, s sighting) (provider.Object, error) {
	found, err := in.observeWhole(ctx, step.Planned.Value, s)
	if err != nil {
		return found, err
	}
	if description := s.config.Get("description"); description != "" { // the mark stays until all is written
		if step, err = in.withDescription(ctx, step, cty.StringVal(description)); err != nil {
			return found, err
		}
	}
	want := in.guest(step.Planned.Value)
	sent := step.Planned
	sent.Value = withFrom(sent.Value, found.Value, "id", "vm_id", "started")
	if want.Container {
		sent.Value = known(sent.Value, found.Value)
		return in.updateClone(ctx, found.Value, sent, step.Config)
	}

	planned := known(withInheritedDisks(sent.Value, found.Value), found.Value)
	prior, planned := aligned(unwritten(found.Value, step.Config, s), planned)
	prior, planned = withoutStaleFormat(prior, planned, step.Config)
	sent.Value = withoutAgentWait(planned)
	made, err := in.updateClone(ctx, withoutAgentWait(prior), sent, step.Config)
	if err != nil {
		return made, err
	}
	made.Value = withDisks(in.withAgentWait(made.Value, planned), interfaces(step.Planned.Value))
	made.Value, err = in.grow(ctx, made.Value, want)
	return made, err
}

func (in *instance) updateClone(
	ctx context.Context, prior cty.Value, planned provider.Object, config cty.Value,
) (provider.Object, error) {
	made, err := in.remote.Apply(ctx, prior, planned, config)
	if err == nil && made.Value.IsNull() {
		err = hidden(in.guest(prior))
	}
	return made, err
}

// withInheritedDisks pairs a clone's planned disks with those that it has, and adds
// the rest of those: a create keeps a disk that it is not told of, but an update detaches it.
// None grows yet, since one update can't both move a disk and grow it.
func withInheritedDisks(planned, found cty.Value) cty.Value {
	wanted := interfaces(planned)
	disks := blocks(planned, "disk")
	if len(disks) == 0 {
		return planned
	}
	for i, name := range interfaces(found) {
		has := blocks(found, "disk")[i]
		if at := slices.Index(wanted, name); at >= 0 {
			size := min(guest.Of(disks[at]).Get("size").Int(), guest.Of(has).Get("size").Int())
			disks[at] = with(known(disks[at], has), attributes{"size": cty.NumberIntVal(int64(size))})
		} else {
			disks = append(disks, has)
		}
	}
	for i, disk := range disks {
		disks[i] = cty.UnknownAsNull(disk)
	}
	return withBlocks(planned, "disk", disks...)
}

// known returns planned with each unknown value as found has it, or null.
func known(planned, found cty.Value) cty.Value {
	filled, _ := cty.Transform(planned, func(path cty.Path, v cty.Value) (cty.Value, error) {
		if v.IsKnown() {
			return v, nil
		}
		if has, err := path.Apply(found); err == nil {
			return has, nil
		}
		return cty.NullVal(v.Type()), nil
	})
	return filled
}

// rewritten are the blocks that a create writes whole after the clone, if they are configured.
var rewritten = []string{
	"audio_device", "cdrom", "cpu", "memory", "operating_system",
	"serial_device", "smbios", "startup", "vga", "watchdog",
}

// unwritten returns a cloned VM as it was read, but differing from its configuration wherever
// a read takes the configuration's word, so that the provider writes those values.
func unwritten(found, config cty.Value, s sighting) cty.Value {
	found = with(found, attributes{"on_boot": cty.BoolVal(!guest.Of(config).Get("on_boot").BoolOr(true))})
	for _, name := range rewritten {
		if len(blocks(config, name)) > 0 {
			found = withBlocks(found, name)
		}
	}
	for _, d := range guest.SystemDrives {
		if s.config.Get(d.Key) == "" {
			found = withBlocks(found, d.Block)
		}
	}
	if disks := blocks(found, "disk"); len(disks) > 0 { // any difference has the options of all disks written
		disks[0] = with(disks[0], attributes{"backup": cty.BoolVal(!guest.Of(disks[0]).Get("backup").Bool())})
		found = withBlocks(found, "disk", disks...)
	}
	// Proxmox never shows a password. With no user, the provider writes all of cloud-init again.
	if own := blocks(found, "initialization"); len(own) > 0 {
		found = withBlocks(found, "initialization", withBlocks(own[0], "user_account"))
	}
	return found
}
