package impact

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

// update is a guest's change in place, with each difference ruled on.
type update struct {
	before, after guest.Guest
	secret        secrets
	differences   []*difference // worst first, without the computed ones
}

func newUpdate(typ string, before, after cty.Value, secret secrets) *update {
	u := &update{before: guest.Read(typ, before), after: guest.Read(typ, after), secret: secret}
	for _, d := range differences(typ, before, after, secret) {
		d.way = u.rule(tables[typ], d)
		if d.way != computed {
			u.differences = append(u.differences, d)
		}
	}
	slices.SortStableFunc(u.differences, func(a, b *difference) int { return cmp.Compare(b.way, a.way) })
	return u
}

func (u *update) rule(table map[string]row, d *difference) way {
	r, ok := table[d.key()]
	if ok && r.unless != nil {
		r.way = r.unless(u, d, r.way)
	}
	switch {
	case r.way == replace && d.after.Unknown():
		return computed // had the configuration left it open, the provider would replace
	case !ok || r.way == replace:
		return unruled // the provider updates where we expect it to replace
	}
	return r.way
}

// where returns the differences that go one of these ways.
func (u *update) where(ways ...way) []*difference {
	return u.filter(func(d *difference) bool { return slices.Contains(ways, d.way) })
}

func (u *update) goes(ways ...way) bool { return len(u.where(ways...)) > 0 }

// touches reports whether one of these attributes or blocks changes.
func (u *update) touches(keys ...string) bool {
	return slices.ContainsFunc(u.differences, func(d *difference) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(d.key()+".", key+".") })
	})
}

// loses reports whether the guest has such a block, and will have none.
func (u *update) loses(block string) bool {
	return !blank(u.before.Value.Get(block)) && blank(u.after.Value.Get(block))
}

// Verdict is what an update asks of a guest, were it running and meant to stay so.
type Verdict struct {
	Inert    bool     // nothing in Proxmox changes
	Restart  bool     // it takes a restart, or may: no rule covers it
	Surely   bool     // a rule says that it does
	NeedsOff bool     // it can't be written while the guest runs
	Keys     []string // the attributes and blocks that change in Proxmox, as in cpu.cores, sorted

	LeavesDevices bool // it changes its node, and loses or swaps a device of the old one
}

// Judge returns the verdict on an update of a VM or a container.
func Judge(typ string, before, after cty.Value) Verdict {
	if guest.IsKeyed(typ) {
		return judgeKeyed(guest.Read(typ, before), guest.Read(typ, after))
	}
	return newUpdate(typ, before, after, nil).verdict()
}

// Touches reports whether the update changes this attribute, or anything in this block.
func (v Verdict) Touches(key string) bool {
	return slices.ContainsFunc(v.Keys, func(k string) bool { return strings.HasPrefix(k+".", key+".") })
}

func (u *update) verdict() Verdict {
	v := Verdict{Restart: u.goes(reboot, cycle, offline, unruled), Surely: u.goes(reboot, cycle, offline)}
	for _, d := range u.differences {
		if d.way != local {
			v.Keys = append(v.Keys, d.key())
		}
	}
	slices.Sort(v.Keys)
	v.Keys = slices.Compact(v.Keys)
	v.Inert = len(v.Keys) == 0
	v.NeedsOff = u.goes(offline)
	v.LeavesDevices = slices.ContainsFunc(u.where(offline), func(d *difference) bool {
		return slices.Contains([]string{"hostpci", "usb", "numa"}, d.names[0])
	})
	return v
}

// MayRestart reports whether the configuration lets the provider take a running guest down for an update.
func MayRestart(g guest.Guest) bool { return g.Value.Get("reboot_after_update").BoolOr(true) }

func (u *update) assess(e *review.Effect) {
	v := u.verdict()
	stays := u.before.Started && u.after.Started
	e.Stops = u.before.Started && !u.after.Started
	if stays && (v.Restart && MayRestart(u.after) || u.goes(unruled)) {
		e.Restart = review.Now
	}
	e.NeedsOff = e.Stops || e.Restarts() && v.NeedsOff
	for _, d := range u.where(detach) {
		e.Detaches = append(e.Detaches, d.slot)
	}
	if u.loses("tpm_state") { // the keys to an encrypted disk may be in it
		e.Detaches = append(e.Detaches, "tpmstate0")
	}
	for impact, applies := range map[review.Impact]bool{
		review.ImpactLive:    !v.Inert,
		review.ImpactStart:   !u.before.Started && u.after.Started,
		review.ImpactMigrate: u.goes(migrate),
		review.ImpactRestart: e.Restarts(),
		review.ImpactUnknown: u.goes(unruled),
		review.ImpactStop:    e.Stops,
		review.ImpactDetach:  len(e.Detaches) > 0,
	} {
		if applies {
			e.Impact = e.Impact.Worse(impact)
		}
	}
	e.Reasons = orRecordOnly(u.secret.reasons(u.differences))
	e.Notes = u.notes(*e, v)
}

func (u *update) notes(e review.Effect, v Verdict) []review.Note {
	var notes []review.Note
	about := func(kind review.NoteKind, list []*difference) {
		var names []string
		for _, d := range list {
			if !slices.Contains(names, d.label) {
				names = append(names, d.label)
			}
		}
		if len(names) > 0 {
			notes = append(notes, note(kind, names...))
		}
	}
	about(review.NoRule, u.where(unruled))
	for _, slot := range e.Detaches {
		notes = append(notes, u.fate(slot))
	}
	hardStop := !u.after.Container && (!u.after.Agent || u.goes(offline) && !u.before.Agent)
	if e.TakesDown() && hardStop && guest.Grace(u.after.Value) == 0 {
		notes = append(notes, note(review.HardStop))
	}
	movesDisk := func(d *difference) bool { return strings.HasSuffix(d.key(), "disk.datastore_id") }
	if e.Restarts() && slices.ContainsFunc(u.where(offline), movesDisk) {
		notes = append(notes, note(review.OffForCopy))
	}
	if u.renewsInstance() {
		notes = append(notes, note(review.NewHostKeys))
	}
	switch {
	case !u.before.Started && !u.after.Started && v.Restart:
		notes = append(notes, note(review.Stopped))
	case u.before.Started && !e.TakesDown():
		about(review.RestartLeft, u.where(reboot, cycle))
		about(review.StaysPending, u.filter(func(d *difference) bool {
			return d.way == pending || d.way == detach && !u.plugs(d.slot)
		}))
		drive := u.after.Value.Get("cdrom", "interface").Text()
		if v.Touches("cdrom") && drive != "" && !slices.Contains(u.after.Value.Get("boot_order").Texts(), drive) {
			notes = append(notes, note(review.JoinsBootOrder, drive))
		}
		if u.after.Container && v.Touches("disk.size") {
			notes = append(notes, note(review.OptionsRewritten))
		}
		about(review.OtherNetwork, u.live("network_device.bridge", "network_device.vlan_id"))
		about(review.Replugged,
			u.live("network_device.model", "network_device.mac_address", "network_device.mtu", "network_device.queues"))
	}
	return notes
}

// renewsInstance reports whether a VM whose logins cloud-init sets up gets a new instance id.
// Proxmox makes that a hash of the user's and the network's settings, unless a file gives the metadata.
func (u *update) renewsInstance() bool {
	settings := u.before.Value.Get("initialization")
	return !u.before.Container && !blank(settings.Get("user_account")) && blank(settings.Get("meta_data_file_id")) &&
		u.touches("name", "initialization.user_account", "initialization.ip_config", "initialization.dns")
}

func (u *update) filter(keep func(*difference) bool) []*difference {
	return slices.DeleteFunc(slices.Clone(u.differences), func(d *difference) bool { return !keep(d) })
}

func (u *update) live(keys ...string) []*difference {
	return u.filter(func(d *difference) bool { return d.way == live && slices.Contains(keys, d.key()) })
}

// fate says what becomes of the volume of a disk that is detached.
func (u *update) fate(iface string) review.Note {
	old, _ := u.before.Disk(iface)
	for _, d := range u.after.Disks {
		if _, existed := u.before.Disk(d.Interface); !existed && d.Volume != "" && d.Volume == old.Volume {
			return review.Note{Kind: review.VolumeMoved, Subjects: []string{iface}, Details: []string{d.Interface}}
		}
	}
	return note(review.VolumeKept, iface)
}
