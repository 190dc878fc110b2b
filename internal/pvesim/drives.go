package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

var driveFamilies = []string{"ide", "scsi", "virtio", "sata", "efidisk", "tpmstate", "rootfs", "mp"}

// driveKeys returns the drives among the options, in the order in which Proxmox visits them.
func driveKeys(options map[string]string) []string {
	keys := slices.DeleteFunc(sortedKeys(options), func(key string) bool { return !isDrive(key) })
	slices.SortFunc(keys, func(a, b string) int {
		return cmp.Or(
			slices.Index(driveFamilies, family(a))-slices.Index(driveFamilies, family(b)),
			number(a[len(family(a)):])-number(b[len(family(b)):]),
		)
	})
	return keys
}

// disksOf returns the volumes of the drives that are no CD, and so no cloud-init drive either.
func disksOf(options map[string]string) (ids []string) {
	for _, key := range driveKeys(options) {
		if d := parseDrive(options[key]); !d.isCD() {
			ids = append(ids, d.file)
		}
	}
	return ids
}

// holdsMedium is true of a CD drive, but not of the cloud-init drive, whose volume is the guest's own.
func (d drive) holdsMedium() bool { return d.isCD() && !d.isCloudInit() }

// isAttached reports whether a drive names the volume, in force or pending.
func (g *Guest) isAttached(id string) bool {
	for _, options := range []map[string]string{g.Config, g.Pending} {
		for key, value := range options {
			if isDrive(key) && parseDrive(value).file == id {
				return true
			}
		}
	}
	return false
}

// usesElsewhere reports whether a snapshot, or a drive other than this one, has the volume.
func (g *Guest) usesElsewhere(key, id string) bool {
	return slices.Contains(disksOf(without(g.Config, key)), id) ||
		slices.ContainsFunc(g.Snapshots, func(snapshot GuestSnapshot) bool {
			return slices.Contains(disksOf(snapshot.Config), id)
		})
}

// checkErase comes before the volume at a drive, or at an unusedN, is erased. c is nil for a change made by hand.
func (s *Server) checkErase(c *call, g *Guest, key string, d drive) error {
	if d.holdsMedium() || ownerOf(d.file) != g.VMID {
		return nil
	}
	if c != nil {
		if err := s.needSpace(c, d.store()); err != nil {
			return err
		}
	}
	if g.usesElsewhere(key, d.file) {
		return fmt.Errorf("unable to delete '%s' - volume is still in use (snapshot?)", d.file)
	}
	return s.checkErasable(g.Node, d.file)
}

// release deals with the volume of a drive that has left the configuration. One
// that the guest owns is kept as unusedN, unless forced or a cloud-init drive.
func (s *Server) release(g *Guest, value string, force bool) {
	switch d := parseDrive(value); {
	case d.holdsMedium() || ownerOf(d.file) != g.VMID || g.isAttached(d.file):
	case force && !g.usesElsewhere("", d.file):
		s.eraseOrLeave(g, d.file)
	default:
		s.detach(g, d.file)
	}
}

// detach keeps a volume as unusedN. That of a cloud-init drive is erased instead, since it is made anew at need.
func (s *Server) detach(g *Guest, id string) {
	if cloudInitPattern.MatchString(id) {
		s.eraseOrLeave(g, id)
		return
	}
	g.keepUnused(id)
	s.effect(g, "detach", id)
}

// keepUnused files a volume under the lowest free unusedN, unless it has one.
func (g *Guest) keepUnused(id string) {
	for key, value := range g.Config {
		if isUnused(key) && value == id {
			return
		}
	}
	index := 0
	for g.Config["unused"+strconv.Itoa(index)] != "" {
		index++
	}
	g.Config["unused"+strconv.Itoa(index)] = id
}

// claim clears the unusedN of a volume that is attached again.
func (g *Guest) claim(id string) {
	for key, value := range g.Config {
		if isUnused(key) && value == id {
			delete(g.Config, key)
		}
	}
}

// claimAttached clears the unusedN of every volume that is attached.
func (g *Guest) claimAttached() {
	for key, value := range g.Config {
		if isUnused(key) && g.isAttached(value) {
			delete(g.Config, key)
		}
	}
}

// isStale reports whether a request's digest, if it has one, is of an older configuration.
func (g *Guest) isStale(digest string) bool { return digest != "" && digest != g.digest() }
