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
	planned := withFrom(step.Planned.Value, found.Value, "id", "vm_id", "description", "started")
	wanted := interfaces(planned)
	if !in.guest(planned).Container && len(wanted) > 0 {
		planned = withInheritedDisks(planned, found.Value)
	}
	planned = known(planned, found.Value)
	prior := unwritten(found.Value, planned)
	if !in.guest(planned).Container {
		prior, planned = aligned(prior, planned)
	}
	sent := step.Planned
	sent.Value = withoutAgentWait(planned)
	made, err := in.remote.Apply(ctx, withoutAgentWait(prior), sent, step.Config)
	if err == nil && made.Value.IsNull() {
		err = hidden(in.guest(found.Value))
	}
	if err != nil || in.guest(planned).Container {
		return made, err
	}
	made.Value = withDisks(in.withAgentWait(made.Value, planned), wanted)
	return made, nil
}

// withInheritedDisks pairs a clone's planned disks with those that it has, and adds
// the rest of those: a create keeps a disk that it is not told of, but an update detaches it.
func withInheritedDisks(planned, found cty.Value) cty.Value {
	wanted := interfaces(planned)
	disks := blocks(planned, "disk")
	for i, name := range interfaces(found) {
		has := blocks(found, "disk")[i]
		if at := slices.Index(wanted, name); at >= 0 {
			disks[at] = known(disks[at], has)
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

// unwritten returns a clone as it was read, but differing from planned wherever
// a read takes the configuration's word, so that the provider writes those values.
func unwritten(found, planned cty.Value) cty.Value {
	found = with(found, attributes{"on_boot": cty.BoolVal(!guest.Of(planned).Get("on_boot").Bool())})
	own := blocks(found, "initialization")
	if len(own) == 0 || !own[0].Type().HasAttribute("user_data_file_id") {
		return found
	}
	// Proxmox never shows a password. With no user, the provider writes all of cloud-init again.
	return withBlocks(found, "initialization", withBlocks(own[0], "user_account"))
}
