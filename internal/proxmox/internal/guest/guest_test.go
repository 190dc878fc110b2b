package guest

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest/guesttest"
	"fleet.vms/internal/tofu/addr"
)

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Guest{}, "Value"), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestVM(t *testing.T) {
	g := Read(VMType, guesttest.Value(t, `name = "a", node_name = "pve1", vm_id = unknown, agent = [{enabled = true}], cdrom = [{file_id = "none"}]
		disk = [{interface = "scsi0", datastore_id = "z", path_in_datastore = "vm-1-disk-0", size = 20}, {interface = "", datastore_id = "", path_in_datastore = "", size = 0}]
		network_device = [{bridge = "vmbr0", mac_address = "bc:24:11:00:00:01", vlan_id = 7}]
		initialization = [{dns = [{servers = ["192.0.2.53"]}], ip_config = [{ipv4 = [{address = "192.0.2.5/24", gateway = "192.0.2.1"}]}]}]
		network_interface_names = ["lo", "eth0", "docker0", "wg0"]
		ipv4_addresses = [["127.0.0.1"], ["192.0.2.5", "192.0.2.6"], ["172.17.0.1"], ["198.51.100.9"]]
		ipv6_addresses = [["::1"], ["fe80::1", "2001:DB8::5"]]`))
	same(t, Guest{
		Exists: true, Name: "a", Node: "pve1", Started: true, Agent: true, Nameservers: []string{"192.0.2.53"},
		Disks: []Disk{{Interface: "scsi0", Store: "z", Volume: "vm-1-disk-0", SizeGB: 20}},
		NICs:  []NIC{{MAC: "BC:24:11:00:00:01", Bridge: "vmbr0", VLAN: 7, IPv4: "192.0.2.5/24", Gateway4: "192.0.2.1"}},
	}, g)
	same(t, []string{"192.0.2.5", "192.0.2.6", "198.51.100.9", "2001:db8::5"}, g.Addresses())
	same(t, map[string]any{"server": "home", "node_name": "pve1", "vm_id": nil, "ipv4_address": "192.0.2.5", "ipv4_prefix_length": 24, "ipv4_gateway": "192.0.2.1"},
		g.Facts(addr.ProviderConfig{Alias: "server", Key: addr.StringKey("home")}))
}

func TestContainer(t *testing.T) {
	same(t, Guest{
		Exists: true, Container: true, Name: "c", VMID: 200, NICs: []NIC{{Bridge: "vmbr1"}},
		Disks: []Disk{{Interface: "rootfs", Store: "z", SizeGB: 4}, {Interface: "mp0", Store: "z", Volume: "subvol-200-disk-1", SizeGB: 8}},
	}, Read(ContainerType, guesttest.Value(t, `vm_id = 200, started = false, initialization = [{hostname = "c"}], network_interface = [{bridge = "vmbr1"}]
		disk = [{datastore_id = "z", size = 4}], mount_point = [{volume = "z:subvol-200-disk-1", size = "8G"}]`)))
}

func TestValuesThatHoldNothing(t *testing.T) {
	same(t, Guest{}, Read(VMType, cty.NilVal))
	same(t, Guest{}, Read(VMType, cty.NullVal(cty.EmptyObject)))
	for _, v := range []cty.Value{cty.DynamicVal, cty.EmptyObjectVal.Mark("secret"), guesttest.Value(t, `name = 1, disk = unknown, initialization = "x"`)} {
		same(t, Guest{Exists: true, Started: true}, Read(VMType, v))
	}
}

func TestTheAddressToConnectTo(t *testing.T) {
	const (
		dhcp   = `initialization = [{ip_config = [{ipv4 = [{address = "dhcp"}]}]}]` + "\n"
		cards  = `network_device = [{mac_address = "bc:24:11:00:00:01"}]` + "\n"
		agents = `network_interface_names = ["lo", "docker0", "br-0123456789ab", "cni0", "tailscale0", "ens18"]
			mac_addresses = ["", "02:42:00:00:00:01", "", "", "", "BC:24:11:00:00:01"]
			ipv6_addresses = [["::1"], [], [], [], [], ["fe80::1", "2001:db8::5"]]
			ipv4_addresses = [["127.0.0.1"], ["172.17.0.1"], ["172.18.0.1"], ["10.42.0.1"], `
		leased = agents + `["100.64.0.5"], ["169.254.3.4", "192.0.2.5"]]`
	)
	for name, tc := range map[string]struct {
		typ, value, address string
		awaited             bool
	}{
		"a lease":            {VMType, dhcp + cards + leased, "192.0.2.5", false},
		"an inherited card":  {VMType, dhcp + leased, "192.0.2.5", false},
		"no cloud-init":      {VMType, leased, "192.0.2.5", false},
		"IPv6 came first":    {VMType, dhcp + cards + agents + `[], []]`, "2001:db8::5", true},
		"the VPN came first": {VMType, dhcp + cards + agents + `["100.64.0.5"], []]`, "2001:db8::5", true},
		"the second card came first": {
			VMType, dhcp + `network_device = [{mac_address = "bc:24:11:00:00:02"}, {mac_address = "bc:24:11:00:00:01"}]
			` + leased, "192.0.2.5", true,
		},
		"only docker's": {VMType, dhcp + `network_interface_names = ["docker0"], ipv4_addresses = [["172.17.0.1"]]`, "", true},
		"stopped since": {VMType, "started = false\n" + dhcp + cards + leased, "", true},
		"static IPv6":   {VMType, `initialization = [{ip_config = [{ipv6 = [{address = "2001:DB8::9/64"}]}]}]`, "2001:db8::9", false},
		"a container's own veth": {ContainerType, dhcp + `network_interface = [{name = "veth0"}]
			ipv4 = {docker0 = "172.17.0.1", veth0 = "192.0.2.7", veth12ab = "172.17.0.2"}`, "192.0.2.7", false},
	} {
		if g := Read(tc.typ, guesttest.Value(t, tc.value)); g.Address() != tc.address || g.AwaitsLease() != tc.awaited {
			t.Errorf("%s: got %v, and awaits a lease: %v", name, g.Reachable(), g.AwaitsLease())
		}
	}
}
