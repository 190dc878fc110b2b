package guest

import "fleet.vms/internal/storage/state"

// Same reports whether two objects of a state are records of one guest. A MAC
// proves that under any server's key. Where one has none, the server decides.
func Same(a, b *state.Object) bool {
	if !Is(a.Addr.Resource) || a.Addr.Resource.Type != b.Addr.Resource.Type || a.ID() != b.ID() {
		return false
	}
	one, other := Stored(a.Addr.Resource.Type, a.Attributes), Stored(b.Addr.Resource.Type, b.Attributes)
	if len(one.MACs()) > 0 && len(other.MACs()) > 0 {
		return one.SharesMAC(other)
	}
	return state.SameProvider(a.Provider, b.Provider)
}
