package impact

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// details returns each difference whole, with its impact and its source.
func details(c *plan.Change, list []*difference, impactOf func(*difference) review.Impact) []review.Difference {
	secret := secretsOf(c.Sensitive)
	all := make([]review.Difference, len(list))
	for i, d := range list {
		all[i] = review.Difference{
			Attribute: d.label, Before: secret.whole(d, d.before), After: secret.whole(d, d.after), Impact: impactOf(d),
		}
		all[i].Source, all[i].Overwrites = source(c, d)
	}
	return all
}

func always(impact review.Impact) func(*difference) review.Impact {
	return func(*difference) review.Impact { return impact }
}

// source tells an edit from drift by what the state has in the same place.
// Where both have moved the new value is the edit's, and it overwrites the drift.
// Drift that the state has taken in, as after a failed apply of that guest, reads as an edit.
func source(c *plan.Change, d *difference) (s review.Source, overwrites bool) {
	// What is imported has no past to drift from, and what is destroyed is not put back.
	if !guest.Of(c.Stored).Set() || c.ImportID != "" || c.Action == plan.Delete {
		return review.Edit, false
	}
	stored := d.at(guest.Of(c.Stored))
	switch {
	case d.block && stored.Set() == d.before.Set(), !d.block && alike(stored, d.before):
		return review.Edit, false
	case d.block, alike(stored, d.after):
		return review.Drift, false
	}
	return review.Edit, c.Action != plan.Create
}

// untracked reports whether a stored VM has a disk in Proxmox that the state knows nothing of.
// The state of a keyed type holds only what the configuration names, so it can't tell.
func untracked(c *plan.Change, iface string) bool {
	stored := guest.Read(guest.VMType, c.Stored)
	_, tracked := stored.Disk(iface)
	return c.Addr.Resource.Type == guest.VMType && c.Action == plan.Update && stored.Exists && !tracked
}

// alike reports whether two values are the same but for null in place of a zero, which a refresh may exchange.
func alike(a, b guest.Value) bool {
	switch t := a.Cty().Type(); {
	case a.Cty().RawEquals(b.Cty()), blank(a) && blank(b):
		return true
	case !a.Set() || !b.Set() || !t.Equals(b.Cty().Type()):
		return false
	case t.IsObjectType():
		return !slices.ContainsFunc(a.Names(), func(name string) bool { return !alike(a.Get(name), b.Get(name)) })
	case t.IsListType():
		return slices.EqualFunc(a.List(), b.List(), alike)
	}
	return false
}

// whole returns one side of a difference as plain data. It hides what show hides.
func (s secrets) whole(d *difference, v guest.Value) any {
	if !d.block || !v.Set() || s.covers(d.names) {
		return s.plain(v, d.names)
	}
	attributes := map[string]any{}
	for _, name := range v.Names() {
		names := append(slices.Clip(d.names), name)
		attribute := v.Get(name)
		// To leave a secret out for being blank would give it away.
		if attribute.Set() && (!blank(attribute) || s.touches(names...)) {
			attributes[name] = s.plain(attribute, names)
		}
	}
	return attributes
}

func (s secrets) plain(v guest.Value, names []string) any {
	if v.Set() && s.touches(names...) {
		return plain.Sensitive
	}
	return plain.Value(v.Cty())
}

// follows reports whether the provider will report a value afresh. That is a consequence, and no reason.
func (d *difference) follows(c *plan.Change) bool {
	return d.after.Unknown() && blank(d.at(guest.Of(c.Config)))
}

// wanted returns the differences between two values of a change, but for those that only follow from it.
func wanted(c *plan.Change, before, after cty.Value) []*difference {
	list := differences(c.Addr.Resource.Type, before, after, secretsOf(c.Sensitive))
	return slices.DeleteFunc(list, func(d *difference) bool { return d.follows(c) })
}

// lossesFirst puts the devices that go where a long list can't bury them.
func lossesFirst(list []*difference) []*difference {
	losses := slices.DeleteFunc(slices.Clone(list), func(d *difference) bool { return !d.removed() })
	return append(losses, slices.DeleteFunc(list, (*difference).removed)...)
}

// made returns all that the configuration gives a new object.
func made(c *plan.Change) []review.Difference {
	return details(c, wanted(c, cty.NilVal, c.Config), always(review.ImpactCreate))
}

// lost returns all that a destroyed object has. Of a guest, that is what Proxmox has.
func lost(c *plan.Change) []review.Difference {
	table := tables[c.Addr.Resource.Type]
	list := slices.DeleteFunc(wanted(c, c.Before, cty.NilVal), func(d *difference) bool {
		r, ruled := table[d.key()]
		return ruled && (r.way == computed || r.way == local)
	})
	return details(c, list, always(review.ImpactDestroy))
}

// replaced returns the differences between an object and its successor. Those
// that force the replacement come first, and the others merely go into the new object.
func replaced(c *plan.Change) ([]review.Reason, []review.Difference) {
	forced := secretsOf(c.ForcedBy)
	var forcing, others []*difference
	for _, d := range differences(c.Addr.Resource.Type, c.Before, c.After, secretsOf(c.Sensitive)) {
		switch {
		case forced.touches(d.names...):
			forcing = append(forcing, d)
		case !d.follows(c):
			others = append(others, d)
		}
	}
	return secretsOf(c.Sensitive).reasons(slices.Concat(forcing, others)), slices.Concat(
		details(c, forcing, always(review.ImpactReplace)), details(c, others, always(review.ImpactCreate)))
}

// impactOf returns what one difference of an update does to the guest, were it the only one.
func (u *update) impactOf(d *difference, detaches []string) review.Impact {
	restarts := u.before.Started && u.after.Started && MayRestart(u.after)
	losesDrive := slices.ContainsFunc(guest.SystemDrives, func(drive guest.SystemDrive) bool {
		return drive.Block == d.names[0] && slices.Contains(detaches, drive.Key)
	})
	switch {
	case d.way == detach, losesDrive:
		return review.ImpactDetach
	case d.way == unruled:
		return review.ImpactUnknown
	case d.way == local:
		return review.ImpactNone
	case d.way == power && u.after.Started:
		return review.ImpactStart
	case d.way == power:
		return review.ImpactStop
	case d.way == migrate:
		return review.ImpactMigrate
	case d.way >= reboot && restarts:
		return review.ImpactRestart
	}
	return review.ImpactLive
}

// harmless reports whether a short table may leave a difference of an update out.
// It lists what may, so that an attribute which nobody thought of is shown.
func (d *difference) harmless() bool {
	return d.way == local || d.way == live && slices.Contains([]string{"description", "tags", "startup"}, d.names[0])
}
