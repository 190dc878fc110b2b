package project

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plain"
)

// AddOutputs puts the outputs that may be shown into res, and the facts that the vms output gives.
func (p *Project) AddOutputs(res *report.Result, outputs engine.Outputs) {
	wanted := p.Request.Outputs
	for name, value := range outputs.Values {
		if value.ContainsMarked() || (wanted != nil && !slices.Contains(wanted, name)) {
			continue
		}
		if output := plain.Value(value); p.OutputHoldsSecret(name, output) {
			p.Warn(SecretInOutput(name))
		} else {
			res.Outputs[name] = output
		}
	}
	for _, name := range wanted {
		if declared := p.Config.Root.Outputs; declared[name] == nil || declared[name].Sensitive {
			p.Warn(fault.New(fault.Request, "Output not returned",
				"The output %q is sensitive or not declared.%s", name, fault.Hint(name, config.Names(declared))))
		}
	}
	if value, ok := outputs.Values[fleetName]; ok {
		res.VMs = p.withoutSecrets(objects(value), p.outputSources(fleetName))
	}
}

// AddGuest gives a VM the fact vms_guest, and vms_vm its node and VMID, or all of it if no vms output has it.
// The name, the place and the addresses are how a play finds the VM,
// so they are given even if they came from a sensitive variable.
func (p *Project) AddGuest(res *report.Result, vm string, at addr.Instance, portrait proxmox.Portrait) {
	facts := portrait.Facts()
	if entry := res.VMs[vm]; entry != nil {
		entry["node_name"], entry["vm_id"] = facts["node_name"], facts["vm_id"]
	} else if i, err := p.Static.Instance(at); i != nil || err != nil {
		res.VMs[vm] = facts
	} else {
		return
	}
	res.Guests[vm] = p.GuestFact(at, portrait)
}

// GuestFact returns the fact vms_guest of the guest at an address.
func (p *Project) GuestFact(at addr.Instance, portrait proxmox.Portrait) *report.Guest {
	guest := portrait.Guest()
	guest.Tags = p.harmlessTags(at, guest.Tags)
	return guest
}

func (p *Project) harmlessTags(at addr.Instance, tags []string) []string {
	from := p.resourceSources(at)
	return slices.DeleteFunc(tags, func(tag string) bool { return p.Secrets.In("tags", tag, from) })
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

// addEntries gives each entry of the variables its facts, also one whose VM does not exist yet.
func (p *Project) addEntries(res *report.Result) {
	for vm, entry := range p.withoutSecrets(objects(p.FleetVariable()), nil) {
		entry["node_name"], entry["vm_id"] = nil, nil
		maps.Copy(entry, res.VMs[vm])
		res.VMs[vm] = entry
	}
}
