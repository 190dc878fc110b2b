package impact

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

// InForce returns a hash of the old value of each setting whose change Proxmox may hold back, by the setting's label.
func InForce(typ string, before, after cty.Value) map[string]string {
	hashes := map[string]string{}
	for _, d := range newUpdate(typ, before, after, nil).where(pending, detach) {
		hashes[d.label] = hash(d.before)
	}
	return hashes
}

// TakesBack reports whether an update gives all those settings their old values again, and changes no other like them.
func TakesBack(it *review.Item, inForce map[string]string) bool {
	held := newUpdate(it.Addr.Resource.Type, it.Before, it.After, nil).where(pending, detach)
	return len(held) > 0 && len(held) == len(inForce) &&
		!slices.ContainsFunc(held, func(d *difference) bool { return inForce[d.label] != hash(d.after) })
}

func hash(v guest.Value) string {
	if blank(v) {
		return "none"
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(v.Cty().GoString())))
}
