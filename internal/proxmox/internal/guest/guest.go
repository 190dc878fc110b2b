// Package guest reads the bpg/proxmox provider's value of a VM or a container
// as plain Go. It is pure, and takes configured, planned and stored values alike.
package guest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/tofu/addr"
)

// The provider's names for its classic types of guest, and for its list of VMs. types.go has the others.
const (
	VMType        = "proxmox_virtual_environment_vm"
	ContainerType = "proxmox_virtual_environment_container"
	ListType      = "proxmox_virtual_environment_vms"
)

// IsVM reports whether r is a managed VM.
func IsVM(r addr.Resource) bool { return r.Mode == addr.Managed && r.Type == VMType }

// Is reports whether r is a managed VM or container of a classic type.
func Is(r addr.Resource) bool {
	return r.Mode == addr.Managed && (r.Type == VMType || r.Type == ContainerType)
}

// Guest is a VM or a container. What is null or unknown is zero.
type Guest struct {
	Value     Value // all of it, for what has no field here
	Exists    bool  // the value is not null
	Container bool

	Name      string // a container's hostname
	Node      string
	VMID      int
	Started   bool // in a refreshed value, whether it runs; false for a template
	Template  bool
	Protected bool
	Tags      []string

	Disks       []Disk // in the provider's order
	ISO         string // the volume in its CD drive; "" for none
	Agent       bool   // a VM's guest agent is enabled
	NICs        []NIC
	Nameservers []string
	User        string // the account that it is set up with; "" if that is left to its image

	Heard []Interface // if not nil, what it has said of its addresses since Value was read
}

// Disk is one volume of a guest.
type Disk struct {
	Interface string // scsi0; a container's are rootfs, mp0 and so on
	Store     string
	Volume    string // its name in the store; "" until it is allocated
	SizeGB    int
}

// ID returns its volume as Proxmox names it, as in local-zfs:vm-100-disk-0.
func (d Disk) ID() string { return d.Store + ":" + d.Volume }

// NIC is a network device, with the addresses that it is configured to take.
type NIC struct {
	MAC, Bridge    string // the MAC is in upper case
	VLAN           int    // 0 for none
	IPv4, Gateway4 string // as written: an address with its prefix length, or dhcp
	IPv6, Gateway6 string
}

// Read returns the guest that v, a value of the resource type typ, describes.
func Read(typ string, v cty.Value) Guest {
	value := Of(v)
	if IsKeyed(typ) {
		value = asClassic(typ, value)
	}
	g := Guest{
		Value: value, Exists: !value.Cty().IsNull(), Container: typ == ContainerType,
		Name: value.Get("name").Text(), Node: value.Get("node_name").Text(), VMID: max(0, value.Get("vm_id").Int()),
		Template: value.Get("template").Bool(), Protected: value.Get("protection").Bool(),
		Tags:  value.Get("tags").Texts(),
		Agent: value.Get("agent", "enabled").Bool(), Nameservers: value.Get("initialization", "dns", "servers").Texts(),
	}
	g.Started = g.Exists && !g.Template && value.Get("started").BoolOr(true)
	if iso := value.Get("cdrom", "file_id").Text(); strings.Contains(iso, ":") {
		g.ISO = iso
	}
	if g.Container {
		g.Name = value.Get("initialization", "hostname").Text()
		if len(value.Get("initialization", "user_account").List()) > 0 {
			g.User = "root" // Proxmox sets up no other account in a container.
		}
		g.Disks = containerDisks(value)
		g.NICs = nics(value, g.CardBlock())
		if len(g.Nameservers) == 0 {
			g.Nameservers = strings.Fields(value.Get("initialization", "dns", "server").Text())
		}
		return g
	}
	g.User = value.Get("initialization", "user_account", "username").Text()
	for _, d := range value.Get("disk").List() {
		// The provider reads a disk that was detached by hand as a blank block.
		if iface := d.Get("interface"); iface.Text() != "" || iface.Unknown() {
			g.Disks = append(g.Disks, readDisk(iface.Text(), d))
		}
	}
	g.NICs = nics(value, g.CardBlock())
	return g
}

// Stored returns the guest that a state's attributes describe, read with no schema.
// If they are unreadable it does not exist.
func Stored(typ string, attributes []byte) Guest {
	var v ctyjson.SimpleJSONValue
	if err := v.UnmarshalJSON(attributes); err != nil {
		return Guest{}
	}
	return Read(typ, v.Value)
}

func readDisk(iface string, d Value) Disk {
	return Disk{
		Interface: iface, Store: d.Get("datastore_id").Text(),
		Volume: d.Get("path_in_datastore").Text(), SizeGB: d.Get("size").Int(),
	}
}

func containerDisks(v Value) []Disk {
	var disks []Disk
	for _, d := range v.Get("disk").List() {
		root := readDisk("rootfs", d)
		root.Volume = strings.TrimPrefix(root.Volume, root.Store+":")
		disks = append(disks, root)
	}
	for i, m := range v.Get("mount_point").List() {
		d := Disk{Interface: "mp" + strconv.Itoa(i)}
		if volume := m.Get("volume").Text(); strings.HasPrefix(volume, "/") {
			d.Volume = volume // a folder of the host, in no store
		} else {
			d.Store, d.Volume, _ = strings.Cut(volume, ":")
		}
		d.SizeGB, _ = strconv.Atoi(strings.TrimSuffix(m.Get("size").Text(), "G"))
		disks = append(disks, d)
	}
	return disks
}

// nics pairs devices with ip_config blocks by position, as the provider does.
func nics(v Value, attribute string) []NIC {
	devices, configs := v.Get(attribute).List(), v.Get("initialization", "ip_config").List()
	list := make([]NIC, max(len(devices), len(configs)))
	for i, d := range devices {
		list[i] = NIC{
			MAC: strings.ToUpper(d.Get("mac_address").Text()), Bridge: d.Get("bridge").Text(),
			VLAN: d.Get("vlan_id").Int(),
		}
	}
	for i, c := range configs {
		n := &list[i]
		n.IPv4, n.Gateway4 = c.Get("ipv4", "address").Text(), c.Get("ipv4", "gateway").Text()
		n.IPv6, n.Gateway6 = c.Get("ipv6", "address").Text(), c.Get("ipv6", "gateway").Text()
	}
	return list
}

// Ref returns where the guest is, for a call to Proxmox.
func (g Guest) Ref() api.Ref { return api.Ref{Node: g.Node, VMID: g.VMID, Container: g.Container} }

// Disk returns the disk at an interface.
func (g Guest) Disk(iface string) (Disk, bool) {
	if i := slices.IndexFunc(g.Disks, func(d Disk) bool { return d.Interface == iface }); i >= 0 {
		return g.Disks[i], true
	}
	return Disk{}, false
}

// Primary returns the first network device, or the zero NIC.
func (g Guest) Primary() NIC {
	if len(g.NICs) == 0 {
		return NIC{}
	}
	return g.NICs[0]
}

// MACs returns the known addresses of its network devices.
func (g Guest) MACs() []string {
	var macs []string
	for _, n := range g.NICs {
		if n.MAC != "" {
			macs = append(macs, n.MAC)
		}
	}
	return macs
}

// Facts returns a host's facts for a configuration with no vms output, under
// that output's names. What is not known is nil. server is the provider instance's key or alias.
func (g Guest) Facts(provider addr.ProviderConfig) map[string]any {
	server, ok := provider.Key.AsString()
	if !ok {
		server = provider.Alias
	}
	nic := g.Primary()
	address, length, _ := strings.Cut(nic.IPv4, "/")
	bits, _ := strconv.Atoi(length)
	return map[string]any{
		"server": orNil(server), "node_name": orNil(g.Node), "vm_id": orNil(g.VMID),
		"ipv4_address": orNil(address), "ipv4_prefix_length": orNil(bits), "ipv4_gateway": orNil(nic.Gateway4),
	}
}

func orNil[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

// CardBlock returns the name of the blocks that hold g's network devices.
func (g Guest) CardBlock() string {
	if g.Container {
		return "network_interface"
	}
	return "network_device"
}

// IsCard reports whether an option of Proxmox's is a network device, as net0 is.
func IsCard(key string) bool { return nicOption.MatchString(key) }
