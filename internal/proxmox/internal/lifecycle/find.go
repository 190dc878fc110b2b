package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// Find returns the guest that belongs at an address for which the state has
// none, or only a tainted one: what an unfinished create made or, when
// adopting, the guest of that name. It writes nothing. id is "" if there is none.
func (a *Adapter) Find(
	ctx context.Context, r *engine.Remote, config cty.Value,
) (found provider.Object, id string, err error) {
	none := provider.Object{Value: cty.NullVal(config.Type())}
	stored := a.opts.State.Get(r.Addr)
	if len(a.creates[r.Addr.String()]) == 0 && a.opts.Mode != engine.Adopt && (stored == nil || !stored.Tainted) {
		return none, "", nil
	}
	in, err := a.instance(ctx, r)
	if err != nil {
		return none, "", err
	}
	s, err := in.search(ctx, in.guest(config))
	if err != nil || s == nil {
		return in.none(), "", err
	}
	id = fmt.Sprintf("%s/%d", s.ref.Node, s.ref.VMID)
	if in.halfMade {
		return in.none(), id, nil
	}
	planned, err := r.Plan(ctx, in.none(), config)
	if err != nil {
		return in.none(), "", err
	}
	if found, err = in.observe(ctx, planned.Value, *s); err != nil {
		return in.none(), "", err
	}
	found.Value = in.withAddresses(found.Value, in.none().Value, in.asking(ctx, quickProbe))
	return found, id, nil
}

func (in *instance) search(ctx context.Context, want guest.Guest) (*sighting, error) {
	for _, op := range in.creates[in.address] {
		if s, err := in.findUnsettled(ctx, op, want); s != nil || err != nil {
			return s, err
		}
	}
	if s, err := in.findTainted(ctx, want); s != nil || err != nil {
		return s, err
	}
	return in.findByName(ctx, want)
}

// findUnsettled returns the guest that a create made, unless the state has it at another address.
func (in *instance) findUnsettled(ctx context.Context, op *operation.Operation, want guest.Guest) (*sighting, error) {
	in.mention(op)
	s, err := in.lookFor(ctx, op)
	if err != nil {
		return nil, err
	}
	if !in.proves(op, s) {
		if !in.sameCluster(op) {
			return nil, in.elsewhere(op)
		}
		in.settle(op)
		in.resumes = op
		return nil, nil
	}
	in.settle(op)
	if owner, same := in.owner(ctx, s); same && !in.isAt(owner) {
		return nil, nil
	}
	halfMade, err := in.isHalfMade(ctx, op, want, s)
	switch {
	case err != nil:
		return nil, err
	case halfMade && in.opts.Mode == engine.Adopt:
		return nil, fault.New(fault.Guard, "VM is half made",
			"A run began to create %s, and did not finish it.", label(op.Guest())).
			Then("Run for it with vms_state=present, which finishes it.")
	case halfMade && (want.VMID == 0 || want.VMID == op.VMID): // with another VMID it is to be replaced, not finished
		in.resumes = op
		in.halfMade = true
	}
	return &s, nil
}

func (in *instance) elsewhere(op *operation.Operation) error {
	return fault.New(fault.Guard, "VM may exist on another server",
		"A run began to create %s through %s, and did not record the outcome. Its provider now leads to %s, "+
			"which does not have it.",
		label(op.Guest()), cmp.Or(op.Cluster, op.Provider), in.pve.Endpoint()).
		Then("Set the server back and run once. If that server is gone for good, "+
			"run with vms_state=forgotten and vms_allow=%s:forget.",
			cmp.Or(in.opts.Names.VM(in.remote.Addr), in.address))
}

// findTainted returns the guest that a failed create of OpenTofu's left, if
// that VMID has its name and network devices. One that was read whole and
// tainted afterwards is meant to be replaced, and is not found.
func (in *instance) findTainted(ctx context.Context, want guest.Guest) (*sighting, error) {
	stored := in.opts.State.Get(in.remote.Addr)
	tainted := stored != nil && stored.Tainted
	if !tainted || !isBlank(want) || !in.opts.Servers.MayBeOne(ctx, stored.Provider, in.provider) {
		return nil, nil
	}
	v, err := ctyjson.Unmarshal(stored.Attributes, in.remote.Schema.Type())
	g := in.guest(v)
	lacksVolume := slices.ContainsFunc(g.Disks, func(d guest.Disk) bool { return d.Volume == "" })
	unread := !g.Value.Get("ipv4_addresses").Set() || lacksVolume
	if err != nil || !unread || g.VMID == 0 || g.Name == "" {
		return nil, nil // the provider reads, or refuses, what we can't
	}
	s, err := in.lookWhenIdle(ctx, g, time.Now())
	if err != nil || s.free || s.otherKind || s.name() != g.Name {
		return nil, err
	}
	for i, nic := range g.NICs {
		key := strconv.Itoa(i)
		sameMAC := strings.Contains(strings.ToUpper(s.config.Get("net"+key)), nic.MAC)
		if !sameMAC || s.config.Part("ipconfig"+key, "ip") != nic.IPv4 {
			return nil, nil
		}
	}
	return &s, nil
}
