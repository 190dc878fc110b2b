package lifecycle

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// The call that makes a clone or a container can carry no UUID, but it carries a description.
// So such a guest has a line of ours there, until its own UUID or MACs are on record.

func newMark() string { return "fleet.vms is making this guest (" + uuid.NewString() + ")" }

// withMark returns a create with the mark below the description that its guest is to have.
func (in *instance) withMark(ctx context.Context, step engine.Step, mark string) (engine.Step, error) {
	g := in.guest(step.Planned.Value)
	description := g.Value.Get("description").Text()
	if description == "" && isClone(g) { // it would inherit its source's
		source := sourceOf(g)
		config, err := in.pve.Config(ctx, source)
		switch {
		case api.IsDenied(err):
			in.remote.Warn(fault.New(fault.Remote, "Clone has no description",
				"The token may not read VMID %d, so %s does not inherit its description.", source.VMID, label(g)).
				Then("Give the token VM.Audit on /vms/%d, or set the description.", source.VMID))
		case api.IsPassing(err): // any other fault is the provider's to tell
			return step, unanswered(g, "read the source of", err)
		}
		description = config.Get("description")
	}
	if description != "" {
		mark = description + "\n" + mark
	}
	return in.withDescription(ctx, step, cty.StringVal(mark))
}

// sourceOf returns the guest that a clone is made from.
func sourceOf(g guest.Guest) api.Ref {
	from := g.Value.Get("clone")
	node := cmp.Or(from.Get("node_name").Text(), g.Node)
	return api.Ref{Node: node, VMID: from.Get("vm_id").Int(), Container: g.Container}
}

// withDescription returns a create with another description. It takes a new plan, since
// the provider keeps the configured text in a plan's private data, where it outranks the planned value.
func (in *instance) withDescription(ctx context.Context, step engine.Step, text cty.Value) (engine.Step, error) {
	step.Config = with(step.Config, attributes{"description": text})
	planned, err := in.remote.Without(func(*fault.Fault) bool { return true }).Plan(ctx, in.none(), step.Config)
	if err != nil {
		return step, err
	}
	step.Planned.Value = withFrom(step.Planned.Value, planned.Value, "description")
	step.Planned.Private = planned.Private
	return step, nil
}

// unmark records the proof of a guest that has all its settings, and then takes the mark out.
func (in *instance) unmark(
	ctx context.Context, made provider.Object, planned cty.Value, op *operation.Operation, s sighting,
) (provider.Object, error) {
	op.Step = operation.Made
	op.Identity = s.identity()
	op.Node = s.ref.Node
	op.Name = s.name()
	if err := in.write(ctx, op, in.address); err != nil {
		return made, err
	}
	if s.marked(op) {
		above, below, _ := strings.Cut(s.config.Get("description"), op.Mark)
		options := url.Values{"description": {strings.TrimSuffix(above, "\n") + strings.TrimPrefix(below, "\n")}}
		if options.Get("description") == "" {
			options = url.Values{"delete": {"description"}}
		}
		g := op.Guest()
		if err := in.persist(ctx, g, func() error { return in.pve.SetConfig(ctx, s.ref, options) }); err != nil {
			return made, unanswered(g, "set the description of", err)
		}
	}
	made.Value = withFrom(made.Value, planned, "description")
	if g := in.guest(planned); !isClone(g) { // only a clone's is left null
		made.Value = with(made.Value, attributes{"description": cty.StringVal(g.Value.Get("description").Text())})
	}
	return made, nil
}
