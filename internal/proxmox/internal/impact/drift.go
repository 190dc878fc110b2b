package impact

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Drift returns how a refresh found an object to differ from the state. ignored is its ignore_changes.
func Drift(c *plan.Change, ignored []cty.Path) (found []review.Deviation) {
	if c.Stored.RawEquals(c.Refreshed) {
		return nil
	}
	secret, leftToOthers := secretsOf(c.Sensitive), secretsOf(ignored)
	for _, d := range lossesFirst(differences(c.Addr.Resource.Type, c.Stored, c.Refreshed, secret)) {
		fate := d.fate(c)
		if alike(d.before, d.after) || d.block && hollow(d.before) && hollow(d.after) || d.changesByItself(c, fate) {
			continue
		}
		if leftToOthers.covers(d.names) && (fate == review.Kept || c.Action == plan.Replace) {
			fate = review.Ignored
		}
		found = append(found, review.Deviation{
			Attribute: d.label, Was: secret.whole(d, d.before), Now: secret.whole(d, d.after), Fate: fate,
			Planned: secret.whole(d, d.at(guest.Of(c.After))),
		})
	}
	return found
}

// hollow reports whether a block is absent or has nothing in it, as the provider first stores one that it did not find.
func hollow(block guest.Value) bool {
	return !slices.ContainsFunc(block.Names(), func(name string) bool { return !blank(block.Get(name)) })
}

// fate returns what the plan does about a difference between the state and the object.
func (d *difference) fate(c *plan.Change) review.DriftFate {
	planned := d.at(guest.Of(c.After))
	switch {
	case c.Action == plan.Delete:
		return review.Overwritten
	case c.Action == plan.Keep, alike(planned, d.after), planned.Unknown() && !d.configured(c):
		return review.Kept
	case alike(planned, d.before), d.block && planned.Set() == d.before.Set():
		return review.Undone
	case d.block:
		return review.Kept
	}
	return review.Overwritten
}

func (d *difference) configured(c *plan.Change) bool {
	written := d.at(guest.Of(c.Written))
	return written.Set() || written.Unknown()
}

// changesByItself reports whether a value is one that the provider reports, such as an agent's addresses.
// Where no rule says, that is any which the configuration neither sets nor puts back.
func (d *difference) changesByItself(c *plan.Change, fate review.DriftFate) bool {
	// A pool's membership may be a resource of its own, whose apply leaves the guest's stored pool_id behind.
	if r, ruled := tables[c.Addr.Resource.Type][d.key()]; ruled && d.key() != "pool_id" {
		isVolume := d.names[len(d.names)-1] == "path_in_datastore" && !blank(d.before)
		return r.way == computed && !isVolume || r.way == local
	}
	return !d.configured(c) && (fate == review.Kept || c.Destroys())
}

// StillDrifted returns those of an earlier run's deviations that the object still has, and that the plan contests.
func StillDrifted(c *plan.Change, earlier []review.Deviation) (left []review.Deviation) {
	if len(earlier) == 0 {
		return nil
	}
	secret := secretsOf(c.Sensitive)
	for _, d := range wanted(c, c.Refreshed, c.After) {
		i := slices.IndexFunc(earlier, func(e review.Deviation) bool { return e.Attribute == d.label })
		if i < 0 || !SameValue(earlier[i].Now, secret.whole(d, d.before)) {
			continue
		}
		one := earlier[i]
		one.Fate = review.Overwritten
		if SameValue(one.Was, secret.whole(d, d.after)) || d.block && c.Action != plan.Delete {
			one.Fate = review.Undone
		}
		left = append(left, one)
	}
	return left
}

// SameValue compares two plain values, of which one may have been through JSON.
func SameValue(a, b any) bool {
	one, errOne := json.Marshal(a)
	other, errOther := json.Marshal(b)
	return errOne == nil && errOther == nil && bytes.Equal(one, other)
}

// AttachedByHand returns a deviation for each of a VM's drives that the provider passes over, as the state lacks it.
// A clone has none, since such a disk may as well be its template's.
func AttachedByHand(c *plan.Change, drives []Drive, ignored []cty.Path) (found []review.Deviation) {
	now, after := guest.Read(guest.VMType, c.Refreshed), guest.Read(guest.VMType, c.After)
	if len(now.Value.Get("clone").List()) > 0 {
		return nil
	}
	for _, d := range drives {
		if _, tracked := now.Disk(d.Interface); tracked {
			continue
		}
		_, declared := after.Disk(d.Interface)
		one := review.Deviation{
			Attribute: d.Interface, Now: map[string]any{"volume": d.Volume, "size": d.Size}, Fate: review.Kept,
		}
		switch {
		case secretsOf(ignored).covers([]string{"disk"}):
			one.Fate = review.Ignored
		case c.Destroys():
			one.Fate = review.Overwritten
		case c.Action == plan.Update && !declared && Judge(guest.VMType, c.Before, c.After).Touches("disk"):
			one.Fate = review.Undone
		}
		found = append(found, one)
	}
	return found
}
