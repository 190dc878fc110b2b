package proxmox

import (
	"maps"
	"slices"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/state"
)

// Identity names a guest, whatever its address.
type Identity = guest.Identity

// IdentityByAddress holds the guests of one state.
type IdentityByAddress map[string]Identity

// Identities returns the identity of each guest in a state.
func Identities(s *state.State) IdentityByAddress {
	all := IdentityByAddress{}
	for _, o := range s.Objects() {
		if o.Deposed == "" && guest.IsAny(o.Addr.Resource) {
			all[o.Addr.String()] = guest.HeldBy(o).Identity()
		}
	}
	return all
}

// Find returns the present address of a guest that was last seen at an address.
func (all IdentityByAddress) Find(last string, id Identity) (address string, found bool) {
	fits := func(address string) bool {
		now, held := all[address]
		return held && now.Compare(id) != guest.Disproven
	}
	if fits(last) {
		return last, true
	}
	addresses := slices.Sorted(maps.Keys(all))
	if i := slices.IndexFunc(addresses, fits); i >= 0 {
		return addresses[i], true
	}
	return "", false
}
