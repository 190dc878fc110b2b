package preflight

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// These tests are of what a replace must know before it destroys.

// keeps checks that a run with consent to replace app fails with these words, and leaves app as it was.
func keeps(t *testing.T, f *testkit.Fleet, consent, words string) {
	t.Helper()
	before := f.Guest("app")
	if o := f.Apply(allowing(consent)...); o.Code == 0 || !strings.Contains(o.String(), words) {
		t.Errorf("want %q from %v", words, o)
	}
	if now, _ := f.Sim.Guest(before.VMID); !now.Running || now.Config["smbios1"] != before.Config["smbios1"] {
		t.Fatalf("the old VM is now %+v", now)
	}
}

func TestAReplaceFromAMissingTemplateKeepsTheVM(t *testing.T) {
	t.Parallel()
	f := withDataTemplate(t)
	configure(f, block("app", clone("vm_id = 9000")))
	f.Apply(everything...).OK()
	f.Sim.Reset()
	configure(f, block("app", clone("vm_id = 9999")))
	keeps(t, f, "app:replace", "Template is missing")
	configure(f, block("app", clone("vm_id = terraform_data.v.output")), computed("9999"))
	keeps(t, f, "app:replace", "Template is missing")
	f.NoWrites()

	configure(f, block("app", clone("vm_id = terraform_data.v.output")), computed("9004"))
	f.Apply(allowing("app:replace")...).OK()
	if g := f.Guest("app"); g.Volume("scsi1") == "" {
		t.Errorf("it is no copy of the new template: %v", g.Config)
	}
	f.TofuPlansNoChange()
}

// The VM names the bridge without referring to its resource.
func TestAReplaceWaitsForWhatThePlanMakes(t *testing.T) {
	t.Parallel()
	bridge := `;resource "proxmox_virtual_environment_network_linux_bridge" "b" {;name = "vmbr9";node_name = "pve1";}`
	f := edited(t, block("app", "vm_id = 300"), block("app", "vm_id = 301;"+card(`bridge = "vmbr9"`))+bridge)
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/network", Status: 403, Times: pvesim.Always})
	keeps(t, f, "app:replace", "It has to follow")
}

// Tofu would destroy the clones first, then their templates, and only then find that no new template can be made.
func TestAFullCloneOutlivesItsTemplatesReplace(t *testing.T) {
	t.Parallel()
	fleet := func(first, full string) string {
		base := `for_each = { app = 0, web = 1 };template = true;vm_id = ` + first + " + each.value;" + stopped + zfs
		named := strings.Replace(block("base", base), `name = "base"`, `name = "base-${each.key}"`, 1)
		from := func(key string) string {
			return clone("vm_id = " + vmType + `.base["` + key + `"].vm_id;full = ` + full)
		}
		return named + ";" + block("app", from("app")) + ";" + block("web", from("web"))
	}
	const consent = "app:replace,web:replace,base:replace"
	f := edited(t, fleet("500", "true"), fleet("510", "true"))
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", VMID: 510, Status: 403})
	keeps(t, f, consent, "It has to follow")

	configure(f, fleet("510", "false"))
	f.Apply(allowing(consent)...).OK()
	configure(f, fleet("520", "false")) // a linked clone has to go before its template can
	warns(t, f.Apply(allowing(consent)...).OK(), "Replacement was not all checked", `rests on `+vmType+`.base["app"]`)
}

func TestNoVolumeIsErasedThatAnotherGuestHas(t *testing.T) {
	t.Parallel()
	user := block("user", stopped+disk("local-zfs", `size = 1;path_in_datastore = "vm-${`+vmType+`.owner.vm_id}-disk-0"`))
	f := edited(t, block("owner", "vm_id = 300;"+stopped+zfs)+";"+user,
		block("owner", "vm_id = 301;"+stopped+zfs)+";"+strings.Replace(user, "${"+vmType+".owner.vm_id}", "300", 1))
	f.Apply("owner", "--target="+vmType+".{name}", "--allow=owner:replace").
		Refused("Volume would be erased", "local-zfs:vm-300-disk-0", vmType+".user has attached at scsi0")
	f.NoWrites()
	configure(f)
	f.Apply(allowing("owner:destroy,user:destroy")...).OK()
}

// The provider would crash on it, and only after the destroy.
func TestAnEmptyUSBBlockKeepsTheVM(t *testing.T) {
	t.Parallel()
	f := edited(t, block("app", "vm_id = 300"), block("app", "vm_id = 301;usb {;}"))
	keeps(t, f, "app:replace", "names no device")
	f.NoWrites()
}

func replacedWith(name, attribute string) string {
	return `;resource "terraform_data" "` + name + `" {;triggers_replace = ` + attribute + ";};"
}

func TestWhatDependsOnAReplaceOutlivesItsFailedCheck(t *testing.T) {
	t.Parallel()
	const consent = "app:replace,terraform_data.rules:replace,terraform_data.further:replace,terraform_data.old:destroy"
	f := withDataTemplate(t)
	app := block("app", clone("vm_id = terraform_data.v.output")) + replacedWith("rules", vmType+".app.id") +
		replacedWith("further", "terraform_data.rules.id")
	configure(f, strings.Replace(app, "migrate =", "depends_on = [terraform_data.old];migrate =", 1),
		computed("9000"), `resource "terraform_data" "old" {}`)
	f.Apply(everything...).OK()

	configure(f, app, computed("9999"))
	keeps(t, f, consent, "Template is missing")
	stored := f.Tofu(testkit.TofuVersions[0]).Run("state", "list").OK().Stdout
	for _, name := range []string{"rules", "further", "old"} {
		if !strings.Contains(stored, "terraform_data."+name) {
			t.Errorf("%s is gone, and the old VM is not", name)
		}
	}
	configure(f, app, computed("9004"))
	f.Apply(allowing(consent)...).OK()
	f.TofuPlansNoChange()
}

// What the new VM needs has depended on the old one, and so follows its destroy.
func TestAReplaceThatCannotWaitKeepsTofusOrder(t *testing.T) {
	t.Parallel()
	f := edited(t, block("app", "vm_id = 300")+computed(vmType+".app.vm_id"),
		block("app", "vm_id = 301;description = terraform_data.v.output")+computed(`"new"`))
	warns(t, f.Plan(allowing("app:replace")...).OK(), "Replacement was not all checked")
	f.Apply(allowing("app:replace")...).OK()
	if g := f.Guest("app"); g.VMID != 301 {
		t.Errorf("got %+v", g)
	}
	f.TofuPlansNoChange()
}

// Proxmox deletes the rights on a VMID with its guest, and takes the guest out of its pool.
func TestAReplaceNeedsRightsThatOutlastTheDestroy(t *testing.T) {
	t.Parallel()
	f := withDataTemplate(t)
	f.Sim.AddPool("fleet")
	all, without := f.Sim.Privileges(), f.Sim.Privileges
	from := func(source, more string) string { return block("app", "vm_id = 300;"+more+clone("vm_id = "+source)) }
	const pooled = `pool_id = "fleet";`
	configure(f, from("9000", pooled))
	f.Apply(everything...).OK()
	f.Sim.Reset()
	blank := block("app", "vm_id = 301;"+zfs+card("vlan_id = 7"))
	for _, c := range []struct {
		edit, lack string
		acl        pvesim.ACL
	}{
		{from("9004", pooled), "VM.Audit on /vms.", pvesim.ACL{"/": without("VM.Audit"), "/vms/300": all, "/vms/9004": all}},
		{from("9004", ""), "VM.Allocate on /vms.", pvesim.ACL{"/": without("VM.Allocate"), "/pool/fleet": all}},
		{from("9004", pooled), "VM.Clone on /vms/9004", pvesim.ACL{"/": without("VM.Clone"), "/pool/fleet": all}},
		{blank, "AllocateSpace on /storage/local-zfs", pvesim.ACL{"/": without("Datastore.AllocateSpace")}},
		{blank, "SDN.Use on /sdn/zones/localnetwork/vmbr0/7", pvesim.ACL{"/": without("SDN.Use")}},
	} {
		f.Sim.SetToken(f.Sim.Token(), c.acl)
		configure(f, c.edit)
		f.Apply(allowing("app:replace")...).Refused("Token could not make the replacement", c.lack)
		f.NoWrites()
	}

	f.Sim.SetToken(f.Sim.Token(), pvesim.ACL{"/": without("VM.Audit", "VM.Allocate"), "/pool/fleet": all, "/vms/9004": all})
	configure(f, from("9004", pooled))
	f.Apply(allowing("app:replace")...).OK()
	if g := f.Guest("app"); g.Volume("scsi1") == "" {
		t.Errorf("it is no copy of the new template: %v", g.Config)
	}
}
