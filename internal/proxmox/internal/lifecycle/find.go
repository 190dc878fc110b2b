package lifecycle

import (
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
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Find returns the guest that belongs at an address for which the state has
// none, or only a tainted one: what an unfinished create made or, when
// adopting, the guest of that name. It writes nothing. id is "" if there is none.
func (a *Adapter) Find(ctx context.Context, r *engine.Remote, config cty.Value) (found provider.Object, id string, err error) {
	stored := a.opts.State.Get(r.Addr)
	if _, ok := a.intents[r.Addr.String()]; !ok && !a.opts.Adopt && (stored == nil || !stored.Tainted) {
		return provider.Object{Value: cty.NullVal(config.Type())}, "", nil
	}
	in, err := a.instance(ctx, r)
	if err != nil {
		return provider.Object{Value: cty.NullVal(config.Type())}, "", err
	}
	want := in.guest(config)
	for _, search := range []func(context.Context, guest.Guest) (*sighting, error){in.findUnsettled, in.findTainted, in.findByName} {
		s, err := search(ctx, want)
		if err != nil {
			return in.none(), "", err
		}
		if s == nil {
			continue
		}
		planned, err := r.Plan(ctx, in.none(), config)
		if err != nil {
			return in.none(), "", err
		}
		if found, err = in.observe(ctx, planned.Value, *s); err != nil {
			return in.none(), "", err
		}
		found.Value = in.withAddresses(found.Value, in.none().Value, in.asking(ctx, quickProbe))
		return found, fmt.Sprintf("%s/%d", s.ref.Node, s.ref.VMID), nil
	}
	return in.none(), "", nil
}

func (in *instance) findUnsettled(ctx context.Context, want guest.Guest) (*sighting, error) {
	u, ok := in.intents[in.address]
	if !ok || !u.is(plan.Create) {
		return nil, nil
	}
	if u.Provider != in.remote.Provider.String() {
		return nil, fault.New(fault.Guard, "VM may exist on another server",
			"A run began to create %s through %s, and did not record the outcome. The entry now names another server.", label(u.on(want)), u.Provider).
			Then("Set the server back and run once. If that server is gone for good, run with vms_state=forgotten and vms_allow=%s:forget.", u.Name)
	}
	in.mention(u)
	s, err := in.lookWhenIdle(ctx, u.on(want), u.Time)
	if owner := in.owners()[in.identity(u.VMID)]; err != nil || !u.matches(s) || owner != "" && owner != in.address {
		return nil, err
	}
	return &s, nil
}

// findTainted returns the guest that a failed create of OpenTofu's left, if
// that VMID has its name and network devices. One that was read whole and
// tainted afterwards is meant to be replaced, and is not found.
func (in *instance) findTainted(ctx context.Context, want guest.Guest) (*sighting, error) {
	stored := in.opts.State.Get(in.remote.Addr)
	if stored == nil || !stored.Tainted || stored.Provider != in.remote.Provider || !isBlank(want) {
		return nil, nil
	}
	v, err := ctyjson.Unmarshal(stored.Attributes, in.remote.Schema.Type())
	g := in.guest(v)
	unread := !g.Value.Get("ipv4_addresses").Set() || slices.ContainsFunc(g.Disks, func(d guest.Disk) bool { return d.Volume == "" })
	if err != nil || !unread || g.VMID == 0 || g.Name == "" {
		return nil, nil // the provider reads, or refuses, what we can't
	}
	s, err := in.lookWhenIdle(ctx, g, time.Now())
	if err != nil || s.free || s.otherKind || s.name() != g.Name {
		return nil, err
	}
	for i, nic := range g.NICs {
		key := strconv.Itoa(i)
		if !strings.Contains(strings.ToUpper(s.config.Get("net"+key)), nic.MAC) || s.config.Part("ipconfig"+key, "ip") != nic.IPv4 {
			return nil, nil
		}
	}
	return &s, nil
}

// observe returns an existing guest as a create of planned would have stored
// it. It is an import that starts from the configuration rather than from
// nothing: the provider's read overwrites all that Proxmox stores and leaves
// the rest, such as migrate and agent.timeout, which else would plan a restart.
func (in *instance) observe(ctx context.Context, planned cty.Value, s sighting) (provider.Object, error) {
	seed := with(cty.UnknownAsNull(planned), attributes{
		"id": cty.StringVal(strconv.Itoa(s.ref.VMID)), "vm_id": cty.NumberIntVal(int64(s.ref.VMID)), "node_name": cty.StringVal(s.ref.Node),
		// Where Proxmox has no value for these two, the read would leave ours and hide the difference.
		"hotplug": cty.NullVal(cty.String), "scsi_hardware": cty.NullVal(cty.String),
	})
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
