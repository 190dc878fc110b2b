package report

// Guest is the fact vms_guest: a VM or a container, in one shape for every configuration.
// Its JSON names are public. What is not known, or is sensitive, is null.
type Guest struct {
	Type      string          `json:"type"` // vm or container
	Name      *string         `json:"name"`
	Node      *string         `json:"node_name"` // this and VMID are null until it is made
	VMID      *int            `json:"vm_id"`
	Running   bool            `json:"running"`
	Address   *string         `json:"address"` // the one to connect to
	Addresses []string        `json:"addresses"`
	Tags      []string        `json:"tags"`
	NICs      []NIC           `json:"nics"`
	Disks     map[string]Disk `json:"disks"` // by interface
}

// NIC is one of a Guest's network devices.
type NIC struct {
	Interface string   `json:"interface"` // as in net0
	Bridge    *string  `json:"bridge"`
	VLAN      *int     `json:"vlan_id"`
	MAC       *string  `json:"mac_address"`
	IPv4      *string  `json:"ipv4_address"` // as configured: in CIDR form, or dhcp
	Gateway4  *string  `json:"ipv4_gateway"`
	IPv6      *string  `json:"ipv6_address"`
	Gateway6  *string  `json:"ipv6_gateway"`
	Addresses []string `json:"addresses"` // the static ones, then those that the guest reports on it
}

// Disk is one of a Guest's volumes.
type Disk struct {
	SizeGB *int    `json:"size_gb"`
	Store  *string `json:"datastore_id"`
}

// Listing is what an inventory says of a guest: what the configuration asks for, so that the network check
// agrees with it, and for the rest what the state has.
type Listing struct {
	Address      string // "" if it is not known
	Provisional  bool   // Address is a lease, or else may be another once the guest has had its run
	PrefixLength int    // 0 unless Address is static
	Gateway      string
	DNS          []string
	Tags         []string
	Server       string // the provider instance's key or alias
	User         string // the account that cloud-init, or a container's setup, gives its keys to
	ByName       bool   // no address with {name} in it leads to the guest
	Entered      bool   // var.vms has an entry for it
	Described    bool   // that entry says all of this but the user
}
