// Package impact says what a planned change does to a running guest. It is
// pure: table.go holds a rule for each attribute of the provider's VM and
// container, and what no rule covers is called unknown rather than guessed.
package impact

import (
	"slices"

	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const (
	onlyRecord   = "only the state's record of it changes"
	pendingNote  = "pending in Proxmox until its next restart: "
	hardStopNote = "its guest agent is off, so the provider cuts the power instead of shutting it down"
)

var causes = map[plan.Cause]string{
	plan.Vanished:     "it is in the state, but was not found",
	plan.Tainted:      "its create failed halfway",
	plan.Triggered:    "replace_triggered_by asks for it",
	plan.Unconfigured: "it is no longer in the configuration",
	plan.Leftover:     "an earlier replacement left it behind",
	plan.Requested:    "the run asks for it",
}

// Assess returns the effect of any change, on a guest or not. It keeps c's Owed, which only the journal knows.
func Assess(c *plan.Change) plan.Effect {
	typ, secret := c.Addr.Resource.Type, secretsOf(c.Sensitive)
	before, after := guest.Read(typ, c.Before), guest.Read(typ, c.After)
	e := plan.Effect{Impact: plan.ImpactNone, Owed: c.Owed}
	ruled := guest.Is(c.Addr.Resource)
	if e.Guest = ruled || c.Addr.Resource.Mode == addr.Managed && slices.Contains(otherGuests, typ); e.Guest {
		e.Running, e.OtherServer = before.Started, onOtherServer(c, before)
		if e.Addresses = before.Addresses(); !before.Exists {
			e.Addresses = after.Addresses()
		}
	}
	switch c.Action {
	case plan.Keep:
	case plan.Read:
		e.Reasons = []string{"it is read during the apply"}
	case plan.Forget:
		e.Reasons = []string{"it leaves the state, and lives on"}
	case plan.Create:
		e.Impact, e.Reasons = plan.ImpactCreate, secret.arguments(c.Config)
		if ruled {
			e.Reasons, e.Pools = secret.outline(after), pools(c.Provider, after)
		}
	case plan.Delete:
		e.Impact = plan.ImpactDestroy
		if ruled {
			e.Reasons = secret.outline(before)
		}
	case plan.Replace:
		e.Impact, e.Reasons = plan.ImpactReplace, forcing(c, secret)
		if ruled {
			e.Pools = pools(c.Provider, after)
		}
	case plan.Update:
		if ruled {
			newUpdate(typ, c.Before, c.After, secret).assess(&e)
			e.Notes = append(e.Notes, blanks(guest.Read(typ, c.Stored), before, after)...)
		} else {
			assessUnruled(c, secret, &e)
		}
	}
	if c.Destroys() {
		e.Stops, e.NeedsOff = e.Running, e.Running
	}
	if cause, ok := causes[c.Cause]; ok {
		e.Reasons = append([]string{cause}, e.Reasons...)
	}
	return e
}

// onOtherServer tells a move to another server from a new name for the old one, where the very same guest answers.
func onOtherServer(c *plan.Change, found guest.Guest) bool {
	was, now := c.StoredProvider, c.Provider
	if was == (addr.ProviderConfig{}) || c.Action == plan.Delete || c.Action == plan.Forget {
		return false
	}
	if was.Module == now.Module && was.Alias == now.Alias && was.Key == now.Key {
		return false
	}
	return !guest.Read(c.Addr.Resource.Type, c.Stored).SharesMAC(found)
}

// blanks tells of each disk that was detached behind our back, and now only seems to be added.
func blanks(stored, before, after guest.Guest) (notes []string) {
	for _, d := range stored.Disks {
		_, attached := before.Disk(d.Interface)
		if will, wanted := after.Disk(d.Interface); wanted && !attached && will.Volume == "" {
			notes = append(notes, d.Interface+" was detached in Proxmox, and gets a new, blank disk; to keep the old one, attach it again first")
		}
	}
	return notes
}

func assessUnruled(c *plan.Change, secret secrets, e *plan.Effect) {
	// What the provider will report afresh is a consequence, and no reason.
	list := slices.DeleteFunc(differences(c.Addr.Resource.Type, c.Before, c.After, secret), func(d *difference) bool {
		return d.after.Unknown() && guest.Of(c.Config).Get(d.names...).Cty().IsNull()
	})
	if e.Reasons = secret.reasons(list); len(list) == 0 {
		e.Reasons = []string{onlyRecord}
	}
	if c.Provider.Provider != addr.Builtin && !c.Before.RawEquals(c.After) {
		e.Impact, e.Restarts, e.NeedsOff = plan.ImpactUnknown, e.Running, e.Running
	}
}

// forcing returns the differences for which the provider demands a replacement.
func forcing(c *plan.Change, secret secrets) []string {
	forced := secretsOf(c.ForcedBy)
	list := slices.DeleteFunc(differences(c.Addr.Resource.Type, c.Before, c.After, secret), func(d *difference) bool {
		return !forced.touches(d.names...)
	})
	return secret.reasons(list)
}

// pools names the stores whose lock the guest's create takes.
func pools(server addr.ProviderConfig, g guest.Guest) []string {
	var stores, names []string
	for _, d := range g.Disks {
		stores = append(stores, d.Store)
	}
	for _, block := range []string{"initialization", "efi_disk", "tpm_state", "clone"} {
		stores = append(stores, g.Value.Get(block, "datastore_id").Text())
	}
	slices.Sort(stores)
	for _, store := range slices.Compact(stores) {
		if store != "" {
			names = append(names, server.String()+" "+g.Node+" "+store)
		}
	}
	return names
}
