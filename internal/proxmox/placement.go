package proxmox

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/proxmox/internal/preflight"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// The names by which the general configuration, collection/project, has its guests placed.
const (
	placementVariable = "vms_placement"
	needsLocal        = "vms_needs"
	guestModule       = "vm"
	originResource    = "terraform_data.origin"
	downloadType      = "proxmox_download_file"
	downloadResource  = downloadType + ".image"
)

// AsksForPlacement reports whether a configuration leaves the choice of nodes to us.
func AsksForPlacement(c *config.Config) bool {
	return c.Root.Variables[placementVariable] != nil && c.Root.Locals[needsLocal] != nil
}

// Placement is what Place needs of its run.
type Placement struct {
	Engine     *engine.Engine // nothing else may be using it
	Gateway    *Gateway
	Static     *eval.Scope
	Mode       engine.Mode
	Aims       []addr.Target
	State      *state.State
	Operations []journal.Operation
	// Consents reports whether the run may do an action, such as replace, to a guest. It may be nil.
	Consents func(at addr.Instance, vm, action string) bool
}

// member is one member of var.vms_placement.guests.
type member struct {
	Node           string              `json:"node,omitempty"`
	VMID           int                 `json:"vm_id,omitempty"`
	New            bool                `json:"new"`
	Unfit          bool                `json:"unfit"`
	SharedDownload bool                `json:"shared_download"`
	Template       *preflight.Template `json:"template,omitempty"`
}

// placer is one call of Place.
type placer struct {
	Placement
	lookup  *engine.Lookup
	servers *api.Servers
	aimedAt map[string]addr.Instance // the run's guests, by name
	guests  map[string]*member
	placed  Placed
}

// Place gives the engine var.vms_placement: where each of the run's guests is, or is to be made.
// It asks Proxmox only if one is to be made, and writes nothing.
func Place(ctx context.Context, o Placement) (Placed, error) {
	p := placer{
		Placement: o, lookup: o.Engine.Lookup(o.State),
		guests: map[string]*member{},
		placed: Placed{problems: map[string]error{}, downloads: map[string]string{}, free: map[string]string{}},
	}
	p.servers = api.NewServers(p.lookup, o.Gateway.inner.Connector())
	p.aimedAt = p.findGuests()
	p.recall(ctx)
	p.placed.State = without(o.State, p.isStaleOrigin)
	if err := p.choose(ctx); err != nil {
		return Placed{}, err
	}
	p.placed.State = without(p.placed.State, p.isSpareDownload)
	value, err := p.value()
	if err != nil {
		return Placed{}, changedInterface("var."+placementVariable, err)
	}
	inputs := maps.Clone(o.Engine.Program.Inputs)
	inputs[placementVariable] = value
	o.Engine.Program.Inputs = inputs
	return p.placed, nil
}

// nameOf returns the key of the module.vm that an instance lies in, or "".
func nameOf(at addr.Instance) string {
	if len(at.Module) != 1 || at.Module[0].Name != guestModule {
		return ""
	}
	name, _ := at.Module[0].Key.AsString()
	return name
}

func (p *placer) findGuests() map[string]addr.Instance {
	found := map[string]addr.Instance{}
	for _, aim := range p.Aims {
		if aim.IsModule() && len(aim.Module) == 0 {
			aim.Module = addr.Module{{Name: guestModule}}
		}
		instances, _ := p.Static.Find(aim) // the plan tells of any fault
		for _, i := range instances {
			if name := nameOf(i.Addr); name != "" && guest.Is(i.Addr.Resource) {
				found[name] = i.Addr
			}
		}
	}
	return found
}

// recall notes what the state and the journal know of each guest, and whether the run may make it.
func (p *placer) recall(ctx context.Context) {
	for _, o := range p.State.Objects() {
		at := p.lookup.Destination(o.Addr)
		if name := nameOf(at); o.Deposed == "" && name != "" && p.aimedAt[name].Equal(at) {
			g := guest.HeldBy(o)
			p.guests[name] = &member{Node: g.Node, VMID: g.VMID}
		}
	}
	if p.Mode != engine.Converge {
		return
	}
	for name, at := range p.aimedAt {
		switch known := p.guests[name]; {
		case known == nil, p.consents(at, "recreate") && p.isGone(ctx, at, known.VMID):
			p.guests[name] = &member{New: true}
		case p.consents(at, "replace"), p.consents(at, "rebuild"): // either needs its image or its template
			known.New = true
		}
	}
	// A create that was cut short goes on where it began, and kept disks can't leave their node.
	for _, op := range operation.Read(p.Operations, p.State, nil) {
		at, ok := op.Addr()
		at = p.lookup.Destination(at)
		name := nameOf(at)
		if !ok || name == "" || !p.aimedAt[name].Equal(at) {
			continue
		}
		if g := p.guests[name]; op.Is(operation.Carry) && op.Holder == nil && g.VMID == 0 {
			g.Node = op.Node
		}
		if op.Is(operation.Create) {
			p.guests[name] = &member{New: true, Node: op.Node, VMID: op.VMID}
			if op.Step == operation.Make { // a clone may still lie beside its template
				p.guests[name].VMID = 0
			}
		}
	}
}

func (p *placer) consents(at addr.Instance, action string) bool {
	return p.Consents != nil && p.Consents(at, nameOf(at), action)
}

func (p *placer) isGone(ctx context.Context, at addr.Instance, vmid int) bool {
	provider, _ := p.lookup.ProviderOf(at)
	client, err := p.servers.Client(ctx, provider)
	if err != nil {
		return false
	}
	free, _ := client.Free(ctx, vmid)
	return free
}

// without returns a state that lacks some objects. The stored one keeps them.
func without(stored *state.State, hidden func(addr.Instance) bool) *state.State {
	rest := stored
	for _, o := range stored.Objects() {
		if hidden(o.Addr) {
			if rest == stored {
				rest = stored.Clone()
			}
			rest.Apply(state.Edit{Addr: o.Addr})
		}
	}
	return rest
}

// isStaleOrigin lets a guest that begins afresh take today's defaults.
func (p *placer) isStaleOrigin(at addr.Instance) bool {
	g := p.guests[nameOf(at)]
	return g != nil && g.New && g.Node == "" && isOrigin(at)
}

// isSpareDownload reports whether an instance is an image that no new guest is made from, and that the run does not
// name. Its node may be down, or its URL in no entry any more, and to delete it takes more than the usual token.
func (p *placer) isSpareDownload(at addr.Instance) bool {
	key := downloadKey(at)
	named := func(aim addr.Target) bool { return !aim.IsModule() && aim.Contains(at) }
	return key != "" && !slices.ContainsFunc(p.Aims, named) &&
		!slices.Contains(slices.Collect(maps.Values(p.placed.downloads)), key)
}

// choose finds a node for each guest that the run may make.
func (p *placer) choose(ctx context.Context) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(p.guests)), func(name string) bool { return !p.guests[name].New })
	if len(names) == 0 {
		return nil
	}
	all, err := p.needs()
	if err != nil {
		return err
	}
	var needs []preflight.Need
	for _, name := range names {
		need := preflight.Need{Name: name}
		if err := json.Unmarshal(all[name], &need); err != nil {
			p.fail(name, unreadableNeed(name, err))
			continue
		}
		need.Node = cmp.Or(need.Node, p.guests[name].Node)
		needs = append(needs, need)
	}
	provider, _ := p.lookup.ProviderOf(p.aimedAt[names[0]])
	for i, choice := range preflight.Place(ctx, provider, p.servers, needs) {
		need := needs[i]
		g := p.guests[need.Name]
		g.SharedDownload, g.Template = choice.SharedDownload, choice.Template
		g.Node = cmp.Or(g.Node, choice.Node)
		if need.Node == "" {
			p.placed.free[need.Name] = need.Download
		}
		switch {
		case choice.Problem != nil:
			p.fail(need.Name, choice.Problem)
		case choice.SharedDownload:
			p.placed.downloads[need.Name] = need.Download
		case need.Download != "":
			p.placed.downloads[need.Name] = choice.Node + "/" + need.Download
		}
	}
	return nil
}

func (p *placer) fail(name string, problem error) {
	p.guests[name].Unfit = true
	p.placed.problems[name] = problem
}

func (p *placer) needs() (needs map[string]json.RawMessage, err error) {
	value, err := p.Static.Value(p.Static.Module.Locals[needsLocal].Value)
	if err != nil {
		return nil, err
	}
	value, _ = value.UnmarkDeep()
	text, err := ctyjson.Marshal(value, value.Type())
	if err == nil {
		err = json.Unmarshal(text, &needs)
	}
	if err != nil {
		return nil, changedInterface("local."+needsLocal, err)
	}
	return needs, nil
}

func (p *placer) value() (cty.Value, error) {
	text, err := json.Marshal(map[string]any{"guests": p.guests})
	if err != nil {
		return cty.NilVal, err
	}
	var value ctyjson.SimpleJSONValue
	if err := value.UnmarshalJSON(text); err != nil {
		return cty.NilVal, err
	}
	return p.Static.Module.Variables[placementVariable].Convert(value.Value)
}

func changedInterface(name string, cause error) error {
	return fault.New(fault.Configuration, "Guests can't be placed",
		"%s does not have the form that placement needs: %w.", name, cause).
		Then("Compare it with the one that `fleet-vms init` writes. Its values can't come from a resource.")
}

func unreadableNeed(name string, cause error) error {
	return fault.New(fault.Remote, "Guest can't be placed", "What local.%s says of %s can't be read: %w.",
		needsLocal, name, cause).
		Then("Write its cores, memory_mb and vlan as whole numbers.")
}
