// Package impact says what a planned change does to a running guest. It is
// pure: table.go holds a rule for each attribute of the provider's VM and
// container, and what no rule covers is called unknown rather than guessed.
package impact

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Assess returns the effect of any change, on a guest or not, as far as the plan alone tells it.
func Assess(c *plan.Change) review.Effect {
	typ := c.Addr.Resource.Type
	secret := secretsOf(c.Sensitive)
	before, after := guest.Read(typ, c.Before), guest.Read(typ, c.After)
	ruled := guest.Is(c.Addr.Resource)
	e := review.Effect{Impact: review.ImpactNone, Supported: ruled}
	e.Guest = guest.IsAny(c.Addr.Resource) ||
		c.Addr.Resource.Mode == addr.Managed && slices.Contains(foreignGuests, typ)
	if e.Guest {
		e.Running = before.Started
		e.Addresses = before.Addresses()
		if !before.Exists {
			e.Addresses = after.Addresses()
		}
	}
	switch c.Action {
	case plan.Keep:
	case plan.Read:
		e.Reasons = []review.Reason{{Kind: review.ReadLate}}
	case plan.Forget:
		e.Reasons = []review.Reason{{Kind: review.Forgotten}}
	case plan.Create:
		e.Impact = review.ImpactCreate
		e.Reasons, e.Differences = secret.arguments(c.Config), made(c)
		if ruled {
			e.Reasons = secret.outline(after)
			e.Pools = pools(c.Provider, after)
		}
	case plan.Delete:
		e.Impact = review.ImpactDestroy
		e.Differences = lost(c)
		if ruled {
			e.Reasons = secret.outline(before)
		}
	case plan.Replace:
		e.Impact = review.ImpactReplace
		e.Reasons, e.Differences = replaced(c)
		if typ == guest.VMType && slices.ContainsFunc(c.ForcedBy, cty.GetAttrPath("node_name").Equals) {
			e.Notes = append(e.Notes, note(review.CouldMigrate))
		}
		if ruled {
			e.Pools = pools(c.Provider, after)
		}
	case plan.Update:
		if ruled {
			u := newUpdate(typ, c.Before, c.After, secret)
			u.differences = lossesFirst(u.differences)
			u.assess(&e)
			e.Differences = details(c, u.differences, func(d *difference) review.Impact {
				return u.impactOf(d, e.Detaches)
			})
			e.Notes = append(e.Notes, blanks(guest.Read(typ, c.Stored), before, after)...)
		} else if guest.IsKeyed(typ) {
			assessKeyed(c, secret, &e)
		} else {
			assessUnruled(c, secret, &e)
		}
	}
	if c.Destroys() {
		e.Stops, e.NeedsOff = e.Running, e.Running
	}
	if c.Cause != "" {
		e.Reasons = slices.Insert(e.Reasons, 0, review.Reason{Kind: review.Caused, Cause: c.Cause})
	}
	return e
}

// blanks tells of each disk that was detached behind our back, and now only seems to be added.
func blanks(stored, before, after guest.Guest) (notes []review.Note) {
	for _, d := range stored.Disks {
		_, attached := before.Disk(d.Interface)
		if will, wanted := after.Disk(d.Interface); wanted && !attached && will.Volume == "" {
			notes = append(notes, note(review.ComesBackBlank, d.Interface))
		}
	}
	return notes
}

func assessUnruled(c *plan.Change, secret secrets, e *review.Effect) {
	list := lossesFirst(wanted(c, c.Before, c.After))
	e.Reasons = orRecordOnly(secret.reasons(list))
	if c.Provider.Provider != addr.Builtin && !c.Before.RawEquals(c.After) {
		e.Impact = review.ImpactUnknown
		e.NeedsOff = e.Running
		if e.Running {
			e.Restart = review.Now
		}
	}
	e.Differences = details(c, list, always(e.Impact))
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

func note(kind review.NoteKind, subjects ...string) review.Note {
	return review.Note{Kind: kind, Subjects: subjects}
}

func orRecordOnly(reasons []review.Reason) []review.Reason {
	if len(reasons) == 0 {
		return []review.Reason{{Kind: review.RecordOnly}}
	}
	return reasons
}
