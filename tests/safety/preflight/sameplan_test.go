package preflight

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// These tests are of what the same plan makes, destroys or has yet to compute.

// edited applies one configuration, and leaves another in its place.
func edited(t *testing.T, before, after string) *testkit.Fleet {
	f := flat(t, cluster())
	configure(f, before)
	f.Apply(everything...).OK()
	configure(f, after)
	f.Sim.Reset()
	return f
}

func allowing(consent string) []string { return append([]string{"--allow=" + consent}, everything...) }

func computed(value string) string {
	return `;resource "terraform_data" "v" { input = ` + value + ` };`
}

func failsBeforeItsWrite(t *testing.T, f *testkit.Fleet, words string) {
	t.Helper()
	if o := f.Apply(everything...); o.Code == 0 || !strings.Contains(o.String(), words) {
		t.Error(o)
	}
	f.NoWrites()
}

func TestNothingIsMadeFromAGuestThatThePlanDestroys(t *testing.T) {
	t.Parallel()
	f := edited(t, block("old", "vm_id = 300;"+zfs), block("old", "vm_id = 301;"+clone("vm_id = 300")))
	f.Apply(allowing("old:replace")...).Refused("Clone can't be made", "the plan destroys that guest")
	configure(f, block("old", "vm_id = 300;"+clone("vm_id = 300")))
	f.Apply(allowing("old:replace")...).Refused("the plan destroys that guest")
	configure(f, block("old", "vm_id = 301;"+zfs), block("new", clone("vm_id = 300")))
	f.Apply(allowing("old:replace")...).Refused("the plan destroys that guest")
	configure(f, block("old", "vm_id = 301;"+disk("local-zfs", `path_in_datastore = "vm-300-disk-0"`)))
	f.Apply(allowing("old:replace")...).Refused("Volume would be erased", "local-zfs:vm-300-disk-0")
	f.NoWrites()
}

func TestAnEditOfATemplateHidesNoFaultOfItsClone(t *testing.T) {
	t.Parallel()
	base := "vm_id = 500;template = true;" + stopped + disk("local-zfs", "size = 4")
	from := clone("vm_id = " + vmType + ".base.vm_id")
	f := edited(t, block("base", base)+";"+block("copy", "vm_id = 600;"+from),
		block("base", base+plain)+";"+block("copy", "vm_id = 601;"+from+zfs))
	f.Apply(allowing("copy:replace")...).Refused("Disk would be shrunk")
	f.NoWrites()
}

func TestOnlyTheVeryThingThatThePlanMakesIsNotLookedFor(t *testing.T) {
	t.Parallel()
	const (
		zone    = `resource "proxmox_virtual_environment_sdn_zone_simple" "z" {;id = "z1";}`
		snippet = `resource "proxmox_virtual_environment_file" "s" {;node_name = "pve1";datastore_id = "local";
			content_type = "snippets";source_raw {;data = "x";file_name = "new.yaml";};}`
	)
	bridgeOn := func(node string) string {
		return `resource "proxmox_virtual_environment_network_linux_bridge" "b" {;name = "vmbr9";node_name = "` + node + `";}`
	}
	userData := func(name string) string { return cloud(`user_data_file_id = "local:snippets/` + name + `"`) }
	f := flat(t, cluster())
	for _, c := range []struct{ maker, vm, refusal string }{
		{zone, card(`bridge = "vmbr9"`), "No such bridge"},
		{zone, card(`bridge = "vnet9"`), ""},
		{bridgeOn("pve2"), card(`bridge = "vmbr9"`), "No such bridge"},
		{bridgeOn("pve1"), card(`bridge = "vmbr9"`), ""},
		{snippet, `cdrom {;file_id = "local:iso/new.yaml";};`, "ISO is missing"},
		{snippet, userData("other.yaml"), "Snippet is missing"},
		{snippet, userData("new.yaml"), ""},
	} {
		configure(f, c.maker, block("app", c.vm))
		if o := f.Plan(everything...); c.refusal == "" {
			o.OK()
		} else {
			o.Refused(c.refusal)
		}
	}
}

// The VM names the bridge without referring to its resource, so it does not wait for that.
func TestAGuestIsNotPutOnABridgeThatThePlanFailedToMake(t *testing.T) {
	t.Parallel()
	bridge := `;resource "proxmox_virtual_environment_network_linux_bridge" "b" {;name = "vmbr9";node_name = "pve1";}`
	f := edited(t, block("app", card("")), block("app", card(`bridge = "vmbr9"`))+bridge)
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/network", Status: 403, Times: pvesim.Always})
	if o := f.Apply(everything...); o.Code == 0 || !strings.Contains(o.String(), "No such bridge") {
		t.Error(o)
	}
	if link := f.Guest("app").Link("net0"); link != "vmbr0" {
		t.Errorf("the card is on %q", link)
	}
}

func TestWhatOnlyTheApplyKnowsIsCheckedBeforeItsWrite(t *testing.T) {
	t.Parallel()
	wired := card("bridge = terraform_data.v.output.bridge") +
		cloud("ip_config {;ipv4 {;address = terraform_data.v.output.address;};}")
	with := func(bridge, address string) string {
		return computed(`{ bridge = "` + bridge + `", address = "` + address + `" }`)
	}
	f := edited(t, block("app", wired)+with("vmbr0", "192.0.2.5/24"), block("app", wired)+with("vmbr9", "192.0.2.5/24"))
	failsBeforeItsWrite(t, f, "No such bridge")
	configure(f, block("app", card("")+cloud("ip_config {;ipv4 {;address = terraform_data.v.output.address;};}")),
		with("vmbr0", "192.0.2.6"))
	failsBeforeItsWrite(t, f, "no prefix length")
}

func TestAStoreThatTurnsOutTheSameIsNoMove(t *testing.T) {
	t.Parallel()
	app := block("app", `disk {;interface = "scsi0";size = 1;datastore_id = terraform_data.v.output.store;};`)
	f := edited(t, app+computed(`{ store = "local-zfs", n = 1 }`), app+computed(`{ store = "local-zfs", n = 2 }`))
	snapshot(f.Sim, f.Guest("app").VMID)
	f.Apply(everything...).OK()
	configure(f, app, computed(`{ store = "local-lvm", n = 2 }`))
	f.Sim.Reset()
	failsBeforeItsWrite(t, f, "Snapshot is in the way")
}
