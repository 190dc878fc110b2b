package impact

import (
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// The keyed types, proxmox_cloned_vm and proxmox_vm, need no table: the provider writes their settings,
// and its only power call in an update is for a change of started. It never restarts them.

// keyedLocal are the attributes that stay in the state.
var keyedLocal = []string{"timeouts", "stop_on_destroy", "purge_on_destroy", "delete_unreferenced_disks_on_destroy"}

// keyedHeld are those that Proxmox may hold back until the next start.
var keyedHeld = []string{"cpu", "memory", "rng", "vga"}

// changed returns the names of the attributes in which two objects differ.
func changed(before, after guest.Value) []string {
	return slices.DeleteFunc(after.Names(), func(name string) bool {
		return before.Get(name).Cty().RawEquals(after.Get(name).Cty())
	})
}

// judgeKeyed gives the verdict's keys as a VM of the classic type has them.
func judgeKeyed(before, after guest.Guest) Verdict {
	return Verdict{Keys: changed(before.Value, after.Value)}
}

func assessKeyed(c *plan.Change, secret secrets, e *review.Effect) {
	assessUnruled(c, secret, e)
	before, after := guest.Of(c.Before), guest.Of(c.After)
	names := changed(before, after)
	e.Impact, e.Restart = review.ImpactNone, review.Never
	// A cloned VM has all of its settings written again, whichever has changed.
	written := func(name string) bool {
		return guest.IsCloned(c.Addr.Resource.Type) || !slices.Contains(keyedLocal, name)
	}
	if slices.ContainsFunc(names, written) {
		e.Impact = review.ImpactLive
	}
	switch started := after.Get("started"); {
	case started.Unknown():
		e.Impact, e.Stops = review.ImpactUnknown, e.Running
		e.Notes = append(e.Notes, note(review.NoRule, "started"))
	case started.Bool() && !e.Running:
		e.Impact = review.ImpactStart
	case !started.Bool() && e.Running:
		e.Impact, e.Stops = review.ImpactStop, true
	}
	e.NeedsOff = e.Stops
	for i, d := range e.Differences {
		switch name, _, _ := strings.Cut(d.Attribute, "."); {
		case name == "started":
			e.Differences[i].Impact = e.Impact
		case written(name):
			e.Differences[i].Impact = review.ImpactLive
		default:
			e.Differences[i].Impact = review.ImpactNone
		}
	}
	if left := unmanaged(before, after); len(left) > 0 {
		e.Notes = append(e.Notes, note(review.Unmanaged, left...))
	}
}

// unmanaged returns the slots that leave a cloned VM's configuration, and that its delete does not name.
func unmanaged(before, after guest.Value) (left []string) {
	for _, kind := range []string{"disk", "network"} {
		deleted := after.Get("delete", kind)
		for _, slot := range slices.Sorted(maps.Keys(before.Get(kind).Slots())) {
			_, kept := after.Get(kind).Slots()[slot]
			known := !after.Get(kind).Unknown() && deleted.Cty().IsWhollyKnown()
			if known && !kept && !slices.Contains(deleted.Texts(), slot) {
				left = append(left, slot)
			}
		}
	}
	return left
}

// ReviseKeyed corrects the Effect of a keyed VM's change by the disks that it has in Proxmox or, in a create, gets
// from its source. The plan can't show what it loses, since its state holds only what the configuration names.
func ReviseKeyed(it *review.Item, drives []Drive) {
	after := guest.Of(it.After)
	deleted := after.Get("delete", "disk").Texts()
	for _, d := range drives {
		_, hasCD := after.Get("cdrom").Slots()[d.Interface]
		file := after.Get("disk").Slots()[d.Interface].Get("file")
		switch {
		case slices.Contains(deleted, d.Interface):
			lose(it, d, review.Reason{Kind: review.Detached, Details: strings.Fields(d.Size + " " + d.Store)})
		case hasCD:
			lose(it, d, review.Reason{Kind: review.Displaced, After: "a CD drive"})
		case file.Unknown() || file.Set() && file.Text() != d.Volume:
			lose(it, d, review.Reason{Kind: review.Displaced, After: "another volume"})
		}
	}
	if it.Action == plan.Update && it.Impact != review.ImpactNone {
		it.Notes = append(it.Notes, keyedNotes(it, drives)...)
	}
}

func keyedNotes(it *review.Item, drives []Drive) (notes []review.Note) {
	before, after := guest.Of(it.Before), guest.Of(it.After)
	about := func(kind review.NoteKind, subjects []string) {
		if len(subjects) > 0 {
			notes = append(notes, note(kind, slices.Sorted(slices.Values(subjects))...))
		}
	}
	if it.Running && !it.Stops {
		about(review.NeverRestarted, slices.DeleteFunc(changed(before, after), func(name string) bool {
			return !slices.Contains(keyedHeld, name)
		}))
	}
	var renewed, gone []string
	for slot, card := range after.Get("network").Slots() {
		if blank(card.Get("mac_address")) && before.Get("network").Slots()[slot].Set() {
			renewed = append(renewed, slot)
		}
	}
	for slot, disk := range after.Get("disk").Slots() {
		attached := slices.ContainsFunc(drives, func(d Drive) bool { return d.Interface == slot })
		if !attached && before.Get("disk").Slots()[slot].Set() && blank(disk.Get("file")) {
			gone = append(gone, slot)
		}
	}
	about(review.NewMAC, renewed)
	about(review.ComesBackBlank, gone)
	return notes
}

// keyedObstacles is Obstacles for the keyed types.
func keyedObstacles(c *plan.Change, name string) (found fault.List) {
	before, after := guest.Of(c.Before), guest.Of(c.After)
	deleted := after.Get("delete", "disk").Texts()
	for _, slot := range slices.Sorted(maps.Keys(after.Get("disk").Slots())) {
		if _, hasCD := after.Get("cdrom").Slots()[slot]; hasCD || slices.Contains(deleted, slot) {
			found = append(found, fault.New(fault.Guard, "Two drives have one interface",
				"%s has a disk at %s, and names that slot in its cdrom or its delete as well.", name, slot).
				Then("Name each slot once."))
		}
	}
	if c.Action != plan.Update {
		return found
	}
	var open []string
	for _, attribute := range []string{"cdrom", "disk"} {
		if guest.Of(c.Config).Get(attribute).Unknown() {
			open = append(open, attribute)
		}
	}
	if !after.Get("delete", "disk").Cty().IsWhollyKnown() {
		open = append(open, "delete")
	}
	if len(open) > 0 {
		found = append(found, fault.New(fault.Guard, "Disks are not known yet",
			"The slots in the %s of %s are only known during the apply, too late to stop a disk from being detached.",
			strings.Join(open, " and "), name).
			Then("First apply what they depend on, by itself."))
	}
	if from, to := before.Get("node_name").Text(), after.Get("node_name").Text(); from != to && to != "" {
		found = append(found, fault.New(fault.Guard, "Change would never converge",
			"%s would go from node %s to %s, but the provider does not migrate a %s.",
			name, from, to, c.Addr.Resource.Type).
			Then("Set node_name back. Or forget the VM, migrate it in Proxmox, and import it on its new node."))
	}
	return found
}
