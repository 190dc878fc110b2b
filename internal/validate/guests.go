package validate

import (
	"cmp"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// checkGuests refuses two guests with one address, MAC, VMID or name.
func (v *validation) checkGuests(instances []*eval.Instance) {
	var roster review.Roster
	var serverless []string
	type naming struct{ server, name string }
	named := map[naming]*review.Member{}
	for _, i := range instances {
		if !proxmox.IsAnyGuest(i.Addr.Resource) {
			continue
		}
		v.guests++
		m, name := proxmox.Drafted(i)
		if m == nil {
			serverless = append(serverless, i.Addr.String())
			continue
		}
		m.VM, m.Place = name, cmp.Or(v.entryOf(i.Addr), m.Place)
		// With no state each guest is new, so the guard refuses all that they share.
		m.Item = &review.Item{Change: &plan.Change{Addr: i.Addr, Action: plan.Create}}
		roster = append(roster, m)
		if first := named[naming{m.Server, name}]; first != nil && name != "" {
			v.faults.Add(doubledName(first, m))
		} else {
			named[naming{m.Server, name}] = m
		}
	}
	verdict := fleet.CheckClaims(roster, v.Entries())
	v.faults = append(v.faults, verdict.Refusals...)
	v.Log.Warn(verdict.Warnings...)
	if len(serverless) > 0 {
		v.skip("the addresses, VMIDs and names of guests whose server is not known: %s", report.Few(serverless))
	}
}

func doubledName(first, second *review.Member) error {
	f := fault.New(fault.Configuration, "Several guests have one name", "%q is the name of %s and of %s (%s).",
		second.VM, second.Addr, first.Addr, first.Place)
	f.VM, f.Address = second.VM, second.Addr.String()
	return f.In(second.Place).Then("Give each a name of its own. Upper and lower case count as the same.")
}

// withEntry points from a fault in an instance's block to the entry that it was made of.
func (v *validation) withEntry(f fault.Fault) *fault.Fault {
	at, err := addr.ParseTarget(f.Address)
	if err != nil || f.Next != "" {
		return &f
	}
	if entry := v.entryOf(at.Instance()); entry.File != "" {
		return f.Then("Look at its entry, at %s.", entry)
	}
	return &f
}

// entryOf returns the line of the tfvars that has one of an instance's keys, since one block may make all guests.
func (v *validation) entryOf(at addr.Instance) fault.Place {
	keys := []addr.Key{at.Key}
	for _, step := range slices.Backward(at.Module) {
		keys = append(keys, step.Key)
	}
	for _, key := range keys {
		if name, isName := key.AsString(); isName {
			return v.Inputs.PlaceOfEntry(name)
		}
	}
	return fault.Place{}
}
