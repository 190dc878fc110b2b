package fleet

// Host is one inventory host and the network that the inventory gives it. The
// network's values are as the user typed them; "" or nil means not given.
type Host struct {
	Name         string // inventory_hostname
	VM           string // serverHostname, else Name; in lower case
	Address      string // ansible_host, else Name
	PrefixLength string
	Gateway      string
	DNS          []string
	// FollowsGuest is set if Address is only what our inventory last knew of the guest, and is to change with it.
	FollowsGuest bool
}
