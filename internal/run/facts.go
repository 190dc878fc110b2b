package run

import (
	"context"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plain"
)

// Info returns the facts of every VM from the tfvars and the state alone. It
// takes no lock, writes nothing and does not ask Proxmox.
func Info(ctx context.Context, req Request, progress func(line string)) *report.Result {
	p := newProject(req, progress)
	defer p.Close()
	err := p.open(ctx)
	res := p.newResult()
	if err == nil {
		err = p.inform(ctx, res)
	}
	return p.finish(res, fault.All(err))
}

func (p *Project) inform(ctx context.Context, res *report.Result) error {
	targets, err := fleet.NewTargets(p.Request.Target, p.Request.Hosts)
	if err != nil {
		return err
	}
	options := p.LedgerOptions(p.Place)
	options.NoLock = true
	l, err := ledger.Open(ctx, options)
	if err != nil {
		return err
	}
	stored := l.State()
	if err := l.Close(ctx); err != nil {
		return err
	}
	work := p.NewEngine().Inspect(stored)
	outputs, err := work.Outputs()
	p.addOutputs(res, outputs)
	for _, o := range stored.Objects() {
		if vm := targets.VM(o.Addr); vm != "" && o.Deposed == "" && guest.Is(o.Addr.Resource) {
			p.addGuest(res, vm, o.Addr, o.Provider, work.Value(o.Addr))
		}
	}
	for vm, entry := range objects(p.fleetVariable()) {
		entry["node_name"], entry["vm_id"] = nil, nil
		maps.Copy(entry, res.VMs[vm])
		res.VMs[vm] = entry
	}
	return err
}

func (r *run) addFacts(res *report.Result) {
	r.addOutputs(res, r.outputs)
	for vm, c := range r.guests() {
		if value := r.work.Value(c.Addr); !value.IsNull() {
			r.addGuest(res, vm, c.Addr, c.Provider, value)
		} else if !c.After.IsNull() || res.VMs[vm] != nil {
			r.addGuest(res, vm, c.Addr, c.Provider, c.After)
			if facts := res.VMs[vm]; facts != nil {
				facts["node_name"], facts["vm_id"] = nil, nil
			}
		}
	}
}

func (p *Project) addOutputs(res *report.Result, outputs engine.Outputs) {
	wanted := p.Request.Outputs
	for name, value := range outputs.Values {
		if !value.ContainsMarked() && (wanted == nil || slices.Contains(wanted, name)) {
			res.Outputs[name] = plain.Value(value)
		}
	}
	for _, name := range wanted {
		if declared := p.Config.Root.Outputs; declared[name] == nil || declared[name].Sensitive {
			p.Warn(fault.New(fault.Request, "Output not returned", "The output %q is sensitive or not declared.%s", name, fault.Hint(name, config.Names(declared))))
		}
	}
	if value, ok := outputs.Values[fleetName]; ok {
		res.VMs = objects(value)
	}
}

// addGuest gives a VM its node and VMID from its own resource, and the rest too if no vms output has it.
func (p *Project) addGuest(res *report.Result, vm string, a addr.Instance, provider addr.ProviderConfig, value cty.Value) {
	value, _ = value.UnmarkDeep()
	facts := guest.Read(a.Resource.Type, value).Facts(provider)
	if entry := res.VMs[vm]; entry != nil {
		entry["node_name"], entry["vm_id"] = facts["node_name"], facts["vm_id"]
	} else if i, _ := p.static.Instance(a); i != nil {
		res.VMs[vm] = facts
	}
}

// objects returns the members of a map that are objects themselves.
func objects(v cty.Value) map[string]map[string]any {
	out := map[string]map[string]any{}
	members, _ := plain.Value(v).(map[string]any)
	for name, member := range members {
		if object, ok := member.(map[string]any); ok {
			out[name] = object
		}
	}
	return out
}
