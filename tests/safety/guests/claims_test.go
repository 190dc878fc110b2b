package guests

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

func TestWhatTwoGuestsMayNotShare(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	const mac = `mac_address = "BC:24:11:00:00:0a"`
	// The first of each pair is in the run. The second is only configured.
	s.configure(
		vm("plain", card(""), at("192.0.2.1/24")), vm("plain2", card(`bridge = "vmbr0"`), at("192.0.2.1/25")),
		vm("second", card(`bridge = "vmbr1"`), card(""), at("dhcp", "192.0.2.2/24")), container("box", "192.0.2.2/24"),
		vm("six", card(""), at("2001:db8::5/64")), vm("six2", card(""), at("2001:DB8:0::5/64")),
		vm("clone", cloneOf(template), at("192.0.2.3/24")), vm("clone2", card(""), at("192.0.2.3/24")),
		vm("mac", card(mac)),
		resource("proxmox_cloned_vm", "keyed", `node_name = "pve1";clone = { source_vm_id = 9000 }`,
			`network = { net1 = { bridge = "vmbr0", `+strings.ToLower(mac)+` } }`),
		vm("pinned", "vm_id = 301"),
		resource(vmType, "counted", `count = 2;node_name = "pve1";vm_id = "30${count.index}"`),
		vm("dynamic", card("vlan_id = 7"), at("192.0.2.4/24")),
		resource(vmType, "each", `for_each = { a = "7" };node_name = "pve1"`,
			`dynamic "network_device" {;for_each = [each.value];content { vlan_id = network_device.value };}`, at("192.0.2.4/24")),
		vm("json", card(""), at("192.0.2.5/24")),

		vm("bridged", card(`bridge = "vmbr1"`), at("192.0.2.1/24")),
		vm("tagged", card("vlan_id = 5"), at("192.0.2.1/24")),
		vm("inherits", cloneOf(otherTemplate), at("192.0.2.3/24")),
		vm("copy", card(""), at("192.0.2.6/24")), vm("golden", "template = true", card(""), at("192.0.2.6/24")),
	)
	s.write("more.tf.json", `{"resource": {"`+vmType+`": {"json2": {"node_name": "pve1", "network_device": [{"bridge": "vmbr0"}],
		"initialization": {"ip_config": {"ipv4": {"address": "192.0.2.${2 + 3}/24"}}}}}}}`)
	want := map[string]string{
		"plain": `"plain" and "plain2" have the address 192.0.2.1`, "second": `"box" and "second"`, "six": "2001:db8::5",
		"clone": `"clone" and "clone2" have`, "mac": "MAC BC:24:11:00:00:0A", "pinned": "VMID 301",
		"dynamic": "192.0.2.4", "json": "192.0.2.5",
	}
	innocent := []string{"bridged", "tagged", "inherits", "copy"}
	o := s.Apply(append(slices.Sorted(maps.Keys(want)), innocent...)...).Refused("Two guests have one", "main.tf line")
	for _, f := range o.Errors {
		if want[f.VM] == "" {
			t.Errorf("refused: %v", f)
		}
		has(t, f.Detail, want[f.VM])
		delete(want, f.VM)
	}
	if len(want) > 0 {
		t.Errorf("not refused: %v", want)
	}
	s.NoWrites()
	has(t, strings.Join(s.Plan(innocent...).OK().Warnings, "\n"), `"plain" and "plain2"`)
}

func TestAnAddressThatAStoredGuestStillHas(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	old := func(address string) string { return vm("old", card(""), card(""), at("dhcp", address)) }
	s.configure(old("192.0.2.5/24"))
	s.Apply("old").OK()
	s.Sim.Reset()
	newcomer := vm("new", card(""), at("192.0.2.5/24"))

	s.configure(old("192.0.2.6/24"), newcomer)
	s.Apply("new").Refused("Address is taken", "Run for old first")
	s.Plan("new", "old").OK()

	s.configure(newcomer)
	o := s.Apply("new").Refused("Address is taken", "left the configuration", "state mv '"+vmType+".old' '"+vmType+".new'")
	if text := o.Msg + strings.Join(o.Warnings, ""); strings.Contains(text, "tfvars") {
		t.Errorf("there is no tfvars to speak of:\n%s", text)
	}

	s.configure(vm("new", card(""), card(""), at("dhcp", "192.0.2.5/24")), "moved {;from = "+vmType+".old;to = "+vmType+".new;}")
	s.Plan("new").OK()
	s.NoWrites()
}

func TestTheNetworkCheckReadsTheGuest(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	// Its var.vms and its output look like the starter's, but tell only of the first card.
	s.configure(`variable "vms" { default = { two = { ipv4_address = "192.0.2.5/24" } } };output "vms" { value = var.vms }`,
		vm("two", card(""), card(`bridge = "vmbr1"`), at("192.0.2.5/24", "10.1.0.5/24")),
		vm("wide", card(""), at("10.0.0.5/22")), vm("six", card(""), at("2001:db8::5/64")))
	check := func(two, six string) values {
		return values{"_ansible_check_mode": true, "hosts": []values{
			{"inventory_hostname": "two", "ansible_host": two}, {"inventory_hostname": "wide"},
			{"inventory_hostname": "six", "ansible_host": six},
		}}
	}
	s.Module(check("10.1.0.5", "2001:db8::5")).OK()
	s.Module(check("10.1.0.6", "six.example.com")).Refused("192.0.2.5 or 10.1.0.5", "Make the two agree.")
	s.Module(check("192.0.2.5", "2001:db8::6")).Refused("2001:db8::6", "main.tf line", "Make the two agree.")
}

func TestVMIDsAreChosenAsTheProviderIsTold(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{}, "random_vm_ids = true", "random_vm_id_start = 7000", "random_vm_id_end = 7004")
	s.Sim.AddVM(7001, "by-hand")
	s.configure(vm("a", off), vm("full", off), vm("later", `vm_id = "7002"`),
		resource("proxmox_vm", "b", `name = "b";node_name = "pve1"`))
	s.Apply("a", "b").OK()
	if got := []int{s.Guest("a").VMID, s.Guest("b").VMID}; slices.Min(got) != 7000 || slices.Max(got) != 7003 {
		t.Errorf("got the VMIDs %v, want the two that are neither taken nor pinned", got)
	}
	has(t, s.Apply("full").Hosts["full"].Msg, "No free VMID", "random_vm_id_end")

	empty := newSetting(t, pvesim.Options{}, "random_vm_ids = true", "random_vm_id_end = 999")
	empty.configure(vm("a", off))
	empty.Apply("a").Refused("from 10000 up to 999")
	empty.NoWrites()
}

func TestAChosenVMIDAvoidsThosePinnedOutsideTheRun(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{}, "random_vm_id_start = 7000") // which says nothing by itself
	s.configure(vm("a", "started = false"), vm("later", "vm_id = 100"), container("box", "dhcp", "vm_id = 101"))
	if s.Apply("a").OK(); s.Guest("a").VMID != 102 {
		t.Errorf("got VMID %d, want 102", s.Guest("a").VMID)
	}
}
