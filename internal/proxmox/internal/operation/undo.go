package operation

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// Undo is the way back to the settings that a guest last ran on. Its values may be secret: only its keys are for show.
type Undo struct {
	Edits map[string]Edit `json:"edits,omitempty"` // by option
	// Node and Disks are as they were before the first write. They only serve to name what has changed for good.
	Node  string            `json:"node,omitempty"`
	Disks map[string]string `json:"disks,omitempty"`
	Stays []string          `json:"stays,omitempty"` // what else has, in words
	// Aside has the added disks that a revert detaches, since the guest does not start with them.
	Aside map[string]string `json:"aside,omitempty"`
	// Barred has the volumes that we detached and that must not go back, each with the reason, as in "is erased".
	Barred map[string]string `json:"barred,omitempty"`
}

// Edit is what our writes did to one option. "" stands for one that is not set.
type Edit struct {
	Was string `json:"was,omitempty"`
	// Wrote has the values that may be ours: several while it is not known whether the last write was made.
	Wrote []string `json:"wrote"`
	// Swaps is set if a drive was given another volume, or none. Else only its options were written.
	Swaps bool `json:"swaps,omitempty"`
}

// NewUndo returns the way back to a guest as it is now, from which no write has led yet.
func NewUndo(node string, config api.Config) *Undo {
	u := &Undo{Node: node, Disks: map[string]string{}}
	for key, value := range config {
		if isDrive(key) && config.HasDisk(key) {
			u.Disks[key] = string(value)
		}
	}
	return u
}

// Empty reports whether no option was written. u may be nil.
func (u *Undo) Empty() bool { return u == nil || len(u.Edits) == 0 }

// Widen returns a guest's identity so that it holds on its old settings too.
func (u *Undo) Widen(id guest.Identity) guest.Identity {
	old := api.Config{}
	for key, e := range u.Edits {
		old[key] = api.Text(e.Was)
	}
	id.MACs = slices.Concat(id.MACs, guest.Identify(api.Ref{}, old).MACs)
	if _, written := old["smbios1"]; written {
		id.UUID = ""
	}
	return id
}

// Links reports whether two readings of a guest differ in their MACs by the operation's writes, or their revert.
func (op *Operation) Links(one, other guest.Guest) bool {
	id := op.Identity
	if op.Undo != nil {
		id = op.Undo.Widen(id)
	}
	writes := op.Is(Update) || op.Is(Restart) || op.Is(Revert)
	return writes && one.Identity().Compare(other.Identity()) != guest.Proven &&
		id.Compare(one.Identity()) == guest.Proven && id.Compare(other.Identity()) == guest.Proven
}

// Note adds a thing that can't be taken back.
func (u *Undo) Note(stays string) {
	if !slices.Contains(u.Stays, stays) {
		u.Stays = append(u.Stays, stays)
	}
}

// Bar keeps a volume that we detached from going back.
func (u *Undo) Bar(volume, reason string) {
	if u.Barred == nil {
		u.Barred = map[string]string{}
	}
	u.Barred[volume] = reason
}

// WentBack reports whether an option of a guest has its old value again, and not one that we wrote. u may be nil.
func (u *Undo) WentBack(key string, now api.Config) bool {
	if u.Empty() {
		return false
	}
	e, written := u.Edits[key]
	has := now.Get(key)
	return written && agrees(key, e.Was, has) && !swaps(key, e.Was, has) && !e.isOurs(key, has)
}

// Wrote reports whether we gave an option this value.
func (u *Undo) Wrote(key, value string) bool { return u.Edits[key].isOurs(key, value) }

var (
	// noOption matches the parameters of a write that are no setting, or whose value Proxmox never shows.
	noOption = regexp.MustCompile(`^(delete|revert|digest|force|skiplock|background_delay|cipassword|unused\d+)$`)
	drive    = regexp.MustCompile(`^(rootfs|(ide|sata|scsi|virtio|efidisk|tpmstate|mp)\d+)$`)
	// allocation matches a volume that Proxmox has yet to make and to name.
	allocation = regexp.MustCompile(`^[^:]+:([\d.]+|cloudinit)$`)
	mac        = regexp.MustCompile(`(?i)^[0-9a-f]{2}(:[0-9a-f]{2}){5}$`)
)

func isDrive(key string) bool { return drive.MatchString(key) }

// optionsIn returns the value that a write gives to each option.
func optionsIn(form url.Values) map[string]string {
	options := map[string]string{}
	for _, key := range words(strings.Join(form["delete"], ",")) {
		options[key] = ""
	}
	for key := range form {
		options[key] = form.Get(key)
	}
	maps.DeleteFunc(options, func(key, _ string) bool { return noOption.MatchString(key) })
	return options
}

// Expect adds a write that is about to be sent to a guest with these options, and reports whether it changes any.
func (u *Undo) Expect(before api.Config, form url.Values) (changes bool) {
	for key, value := range optionsIn(form) {
		if !agrees(key, value, before.Get(key)) || swaps(key, before.Get(key), value) {
			u.add(key, before.Get(key), value)
			changes = true
		}
	}
	return changes
}

// Confirm notes how Proxmox has stored that write, which it may have done in part, or in its own spelling.
func (u *Undo) Confirm(before, after api.Config, form url.Values) {
	keys := slices.Collect(maps.Keys(optionsIn(form)))
	// Proxmox itself keeps the boot order in step with the devices, and the machine with the kind of system.
	if slices.ContainsFunc(keys, func(key string) bool { return isDrive(key) || guest.IsCard(key) }) {
		keys = append(keys, "boot")
	}
	if form.Has("ostype") {
		keys = append(keys, "machine")
	}
	for _, key := range keys {
		if before.Get(key) != after.Get(key) {
			if isDrive(key) && allocation.MatchString(volumeOf(form.Get(key))) {
				u.noteMade(after.Volume(key))
			}
			u.add(key, before.Get(key), after.Get(key))
			e := u.Edits[key]
			e.Wrote = []string{after.Get(key)}
			u.Edits[key] = e
		}
	}
}

// noteMade minds that Proxmox gives the name of an erased volume to the next new one.
func (u *Undo) noteMade(volume string) {
	for key, e := range u.Edits {
		if isDrive(key) && holdsDisk(e.Was) && volumeOf(e.Was) == volume {
			u.Bar(volume, "is erased")
		}
	}
}

// WithPending returns u, which may be nil, with those of these options that wait for a start.
// Proxmox itself still has the old value of each.
func (u *Undo) WithPending(keys []string, pending []api.Waiting) *Undo {
	for _, w := range pending {
		if !slices.Contains(keys, w.Key) || noOption.MatchString(w.Key) {
			continue
		}
		if u == nil {
			u = &Undo{}
		}
		if _, known := u.Edits[w.Key]; known {
			continue
		}
		value := ""
		if w.Pending != nil {
			value = string(*w.Pending)
		}
		u.add(w.Key, string(w.Value), value)
	}
	return u
}

// add notes that an option goes from one value to another. If the first is not ours, it is the one to go back to.
func (u *Undo) add(key, from, to string) {
	if u.Edits == nil {
		u.Edits = map[string]Edit{}
	}
	e, known := u.Edits[key]
	if !known || !e.isOurs(key, from) {
		e = Edit{Was: from}
	}
	// The disk may have moved since its options were written, and have left a stale copy under its old name.
	if isDrive(key) && !e.Swaps && swaps(key, e.Was, from) {
		e.Was = withVolumeOf(from, e.Was)
	}
	e.Wrote = append(e.Wrote, to)
	e.Swaps = e.Swaps || swaps(key, from, to)
	u.Edits[key] = e
}

func swaps(key, from, to string) bool { return isDrive(key) && volumeOf(from) != volumeOf(to) }

// isOurs reports whether an option has a value that we wrote.
func (e Edit) isOurs(key, value string) bool {
	return slices.ContainsFunc(e.Wrote, func(wrote string) bool {
		sameVolume := !e.Swaps || !swaps(key, wrote, value) || allocation.MatchString(volumeOf(wrote))
		return sameVolume && agrees(key, wrote, value)
	})
}

// agrees reports whether Proxmox may have stored a value that was sent as this one. A drive's volume does not count.
func agrees(key, sent, stored string) bool {
	sent, stored = strings.TrimSpace(sent), strings.TrimSpace(stored)
	if sent == stored || sent == "" || stored == "" {
		return sent == stored
	}
	wanted, has := partsOf(key, sent), partsOf(key, stored)
	if guest.IsCard(key) && !slices.ContainsFunc(wanted, mac.MatchString) { // Proxmox has chosen one
		has = slices.DeleteFunc(has, mac.MatchString)
	}
	return slices.Equal(wanted, has)
}

// ofVolume are the parts of a drive that tell of its volume, and not of how it is attached.
var ofVolume = []string{"file", "volume", "size", "format", "import-from"}

func isOfVolume(part string) bool {
	name, _, named := strings.Cut(part, "=")
	return !named || slices.Contains(ofVolume, name)
}

// partsOf returns the parts of an option in one spelling and one order.
func partsOf(key, value string) []string {
	if slices.Contains([]string{"tags", "nameserver", "searchdomain"}, key) {
		return slices.Compact(slices.Sorted(slices.Values(words(strings.ToLower(value)))))
	}
	var parts []string
	for part := range strings.SplitSeq(value, ",") {
		name, rest, _ := strings.Cut(part, "=")
		switch card := guest.IsCard(key); {
		case isDrive(key) && isOfVolume(part), card && part == "type=veth":
		case card && (name == "macaddr" || name == "hwaddr"):
			parts = append(parts, strings.ToUpper(rest))
		case card && mac.MatchString(rest):
			parts = append(parts, name, strings.ToUpper(rest))
		case slices.Contains([]string{"model", "cputype", "enabled", "current"}, name): // these need no name
			parts = append(parts, rest)
		default:
			parts = append(parts, part)
		}
	}
	slices.Sort(parts)
	return parts
}

func words(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(",; ", r) })
}

// option is the value of a drive, to be read as Proxmox's options are.
func option(value string) api.Config { return api.Config{"": api.Text(value)} }

func volumeOf(value string) string { return option(value).Volume("") }

func holdsDisk(value string) bool { return option(value).HasDisk("") }

func storeOf(value string) string {
	store, _, _ := strings.Cut(volumeOf(value), ":")
	return cmp.Or(store, value)
}
