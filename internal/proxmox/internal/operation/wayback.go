package operation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
)

// WayBack is what is left of a revert, for a guest as it is now. None of it erases a volume.
type WayBack struct {
	Writes map[string]string // by option; "" deletes it
	Loses  []string          // the slots whose volumes that detaches
	Takes  map[string]int64  // the unused volumes that it attaches again, each with the bytes that it had
	Back   []string          // the options that have their old values once it is written
	Added  map[string]string // the disks that we added, and that stay attached
	Stays  []string          // what does not go back, in words and with no value that may be secret
}

// WayBack returns what takes a guest back. A disk that we added may have data by now, and the next run would
// add another in its place, so it stays attached unless bare is set.
func (u *Undo) WayBack(ref api.Ref, now api.Config, bare bool) WayBack {
	t := trip{Undo: u, now: now, bare: bare}
	t.Writes, t.Added, t.Takes = map[string]string{}, map[string]string{}, map[string]int64{}
	for _, key := range slices.Sorted(maps.Keys(u.Edits)) {
		if e := u.Edits[key]; isDrive(key) {
			t.drive(key, e)
		} else {
			t.setting(key, e, e.Was)
		}
	}
	t.nameLasting(ref.Node)
	return t.WayBack
}

// trip is a WayBack while it is worked out.
type trip struct {
	*Undo
	WayBack
	now  api.Config
	bare bool
}

func (t *trip) stays(format string, args ...any) {
	t.WayBack.Stays = append(t.WayBack.Stays, fmt.Sprintf(format, args...))
}

func (t *trip) write(key, value string) {
	t.Writes[key] = value
	t.Back = append(t.Back, key)
	if has := t.now.Get(key); isDrive(key) && holdsDisk(has) && swaps(key, has, value) {
		t.Loses = append(t.Loses, key)
	}
}

func (t *trip) setting(key string, e Edit, old string) {
	switch has := t.now.Get(key); {
	case agrees(key, old, has) && !swaps(key, old, has):
		t.Back = append(t.Back, key)
	case e.isOurs(key, has):
		t.write(key, old)
	default:
		t.stays("%s, which someone else has changed since", key)
	}
}

func isCloudInit(value string) bool { return strings.Contains(volumeOf(value), "cloudinit") }

func (t *trip) drive(key string, e Edit) {
	has := t.now.Get(key)
	switch aside := t.Aside[key]; {
	case aside != "" && has == "" && t.bare:
		t.stays("the added volume %s, which is now an unused disk since the guest did not start with it",
			volumeOf(aside))
	case aside != "" && has == "" && t.isUnused(volumeOf(aside)):
		t.Writes[key] = aside
		t.stays("the added disk %s, which stays attached", key)
	case e.Swaps && t.Barred[volumeOf(e.Was)] != "":
		t.stays("%s, whose volume %s %s", key, volumeOf(e.Was), t.Barred[volumeOf(e.Was)])
	case has != "" && (!e.Swaps || !swaps(key, e.Was, has)):
		t.setting(key, e, withVolumeOf(has, e.Was))
	case isCloudInit(e.Was) || isCloudInit(has): // Proxmox erases one that leaves its slot
		t.stays("the cloud-init drive %s, which was added, erased or made anew", key)
		if holdsDisk(e.Was) {
			t.stays("the detach of %s, whose place that drive has taken", volumeOf(e.Was))
		}
	case !holdsDisk(e.Was) && !holdsDisk(has):
		t.setting(key, e, e.Was)
	case !e.isOurs(key, has):
		t.stays("%s, which someone else has changed since", key)
	case holdsDisk(e.Was):
		t.attachAgain(key, e.Was)
	case t.cameFromAnotherSlot(volumeOf(has)):
		t.write(key, e.Was)
	case t.bare && e.Was == "":
		t.write(key, "")
	default:
		t.Added[key] = has
		t.stays("the added disk %s, which stays attached", key)
	}
}

// attachAgain takes only a volume that the guest is seen to own, since Proxmox lists no other as unused.
// Nothing shows what has become of another guest's volume, or of a device of the node.
func (t *trip) attachAgain(key, was string) {
	volume := volumeOf(was)
	switch {
	case t.isUnused(volume):
		t.Takes[volume] = api.Bytes(option(was).Part("", "size"))
	case !t.isInOurSlot(volume):
		t.stays("%s, whose volume %s is erased, in use elsewhere or not the guest's own", key, volume)
		return
	}
	t.write(key, was)
	if has := t.now.Get(key); holdsDisk(has) && !t.cameFromAnotherSlot(volumeOf(has)) {
		t.stays("the added volume %s, which is now an unused disk", volumeOf(has))
	}
}

// isInOurSlot reports whether we attached a volume by its name where it is now, from where the revert takes it.
// A disk that we made may have the name of an erased one.
func (t *trip) isInOurSlot(volume string) bool {
	named := func(wrote string) bool { return volumeOf(wrote) == volume }
	for key, e := range t.Edits {
		if e.Swaps && t.now.Volume(key) == volume && e.isOurs(key, t.now.Get(key)) {
			return slices.ContainsFunc(e.Wrote, named) && t.Barred[volume] == ""
		}
	}
	return false
}

func (t *trip) isUnused(volume string) bool {
	for key := range t.now {
		if strings.HasPrefix(key, "unused") && t.now.Volume(key) == volume {
			return true
		}
	}
	return false
}

func (t *trip) cameFromAnotherSlot(volume string) bool {
	for key, e := range t.Edits {
		if e.Swaps && volumeOf(e.Was) == volume && e.isOurs(key, t.now.Get(key)) {
			return t.isInOurSlot(volume)
		}
	}
	return false
}

// withVolumeOf returns a drive's old options on the volume that it has now, which may have grown or moved.
func withVolumeOf(has, was string) string {
	volume := slices.DeleteFunc(strings.Split(has, ","), func(part string) bool { return !isOfVolume(part) })
	return strings.Join(append(volume, slices.DeleteFunc(strings.Split(was, ","), isOfVolume)...), ",")
}

// nameLasting names the changes that no write of an option has made, and that none takes back.
func (t *trip) nameLasting(node string) {
	for _, key := range slices.Sorted(maps.Keys(t.Disks)) {
		was, has := t.Disks[key], t.now.Get(key)
		if !holdsDisk(has) || t.Edits[key].Swaps {
			continue
		}
		if size := t.now.Part(key, "size"); api.Bytes(size) > api.Bytes(option(was).Part("", "size")) {
			t.stays("%s, which has grown to %s", key, size)
		}
		if storeOf(has) != storeOf(was) {
			t.stays("%s, which has moved to %s", key, storeOf(has))
		}
	}
	if t.Node != "" && t.Node != node {
		t.stays("its migration to %s", node)
	}
	t.WayBack.Stays = append(t.WayBack.Stays, t.Undo.Stays...)
}
