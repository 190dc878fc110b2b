package preflight

import (
	"fmt"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// These tests are of blocks that land on a slot which Proxmox has filled.

const (
	efi = `efi_disk {;datastore_id = "local-lvm";type = "4m";};`
	tpm = `tpm_state {;datastore_id = "local-lvm";};`
)

var windows = clone("vm_id = 9005")

func withWindowsTemplate(t *testing.T) *testkit.Fleet {
	f := flat(t, cluster())
	f.Sim.AddGuest(pvesim.Guest{VMID: 9005, Config: map[string]string{
		"template": "1", "scsi0": "local-lvm:4", "ide2": "local-lvm:2", "ide3": "local-lvm:3",
		"efidisk0": "local-lvm:1,efitype=4m", "tpmstate0": "local-lvm:1,version=v2.0",
	}})
	return f
}

func TestABlockOnAFilledSlotKeepsItsVolumeOrNeedsConsent(t *testing.T) {
	t.Parallel()
	keys := strings.Replace(efi, "type", "pre_enrolled_keys = true;type", 1)
	rows := []struct {
		name, before, after, slot string
		lost                      bool
	}{
		{"efi", windows, windows + efi, "efidisk0", false},
		{"tpm", windows, windows + tpm, "tpmstate0", false},
		{"tpm-moved", windows + stopped, windows + stopped + strings.Replace(tpm, "lvm", "zfs", 1), "tpmstate0", false},
		{"tpm-by-hand", "", tpm, "tpmstate0", false},
		{"declared-at-birth", windows + tpm + stopped, windows + tpm + stopped + plain, "tpmstate0", false},
		{"efi-type", windows + stopped, windows + stopped + strings.Replace(efi, "4m", "2m", 1), "efidisk0", true},
		{"efi-keys", windows + stopped, windows + stopped + keys, "efidisk0", true},
		{"own-efi-keys", efi + stopped, keys + stopped, "efidisk0", true},
		{"tpm-version", windows + stopped, windows + stopped + `tpm_state {;version = "v1.2";};`, "tpmstate0", true},
		{"cd", windows + stopped, windows + stopped + `cdrom {;file_id = "none";};`, "ide3", true},
		{"cloud-init", windows + stopped, windows + stopped + cloud(""), "ide2", true},
		{"disk-by-hand", "", disk("local-lvm", "size = 4"), "scsi0", false},
	}
	f := withWindowsTemplate(t)
	var before, after, consent []string
	refusals := map[string]string{}
	for _, r := range rows {
		before, after = append(before, block(r.name, r.before)), append(after, block(r.name, r.after))
		if r.lost {
			refusals[r.name] = "would lose " + r.slot
			consent = append(consent, r.name+":detach")
		}
	}
	configure(f, before...)
	f.Apply(everything...).OK()
	f.Sim.SetRunning(f.Guest("tpm-by-hand").VMID, false)
	f.Sim.Set(f.Guest("tpm-by-hand").VMID, map[string]string{"tpmstate0": "local-lvm:1,version=v2.0"})
	f.Sim.Set(f.Guest("disk-by-hand").VMID, map[string]string{"scsi0": "local-lvm:4"})
	had := map[string]pvesim.Volume{}
	for _, r := range rows {
		had[r.name], _ = f.Sim.Disk(f.Guest(r.name).VMID, r.slot)
	}
	configure(f, after...)
	f.Sim.Reset()
	refusedFor(t, f.Apply(everything...), refusals)
	f.NoWrites()

	f.Apply(allowing(strings.Join(consent, ","))...).OK()
	for _, r := range rows {
		has, _ := f.Sim.Disk(f.Guest(r.name).VMID, r.slot)
		if was := had[r.name]; was.ID == "" || (has.Data != was.Data) != r.lost {
			t.Errorf("%s had %v at %s, and has %v", r.name, was, r.slot, has)
		}
	}
	if calls := append(f.Sim.PowerActions("efi"), f.Sim.PowerActions("tpm")...); len(calls) > 0 {
		t.Errorf("declaring what a VM has already took %v", calls)
	}
	f.TofuPlansNoChange()
}

func container(name, arguments string) string {
	return fmt.Sprintf(`resource "proxmox_virtual_environment_container" %q {;node_name = "pve1";started = false;
		initialization {;hostname = %[1]q;};%s;}`, name, arguments)
}

func TestANewCloneLosesNoInheritedDiskWithoutConsent(t *testing.T) {
	t.Parallel()
	f := withWindowsTemplate(t)
	f.Sim.AddGuest(pvesim.Guest{VMID: 9006, Type: pvesim.Container, Config: map[string]string{
		"rootfs": "local-lvm:2", "mp0": "local-lvm:3,mp=/data",
	}})
	covering := []string{
		block("cd", windows+stopped+`cdrom {;file_id = "none";};`), block("cloud-init", windows+stopped+cloud("")),
	}
	configure(f, append(covering, block("efi-type", windows+strings.Replace(efi, "4m", "2m", 1)),
		block("tpm-version", windows+`tpm_state {;version = "v1.2";};`),
		container("box", clone("vm_id = 9006")+`mount_point {;volume = "local-lvm";size = "3G";path = "/data";}`))...)
	refusedFor(t, f.Apply(everything...), map[string]string{
		"cd": "ide3 detached", "cloud-init": "ide2 detached", "": "mp0 detached",
		"efi-type": `Set type = "4m"`, "tpm-version": `Set version = "v2.0"`,
	})
	f.NoWrites()
	configure(f, covering...)
	f.Apply(allowing("cd:detach,cloud-init:detach")...).OK()
	if g := f.Guest("cd"); g.Volume("ide3") != "none" || g.Volume("unused0") == "" {
		t.Errorf("it has %v", g.Config)
	}
}

// The provider numbers mount points by their place in its list, whatever their numbers in Proxmox.
func TestAMountPointIsNotWrittenOverAnother(t *testing.T) {
	t.Parallel()
	mounts := func(more string) string {
		one := `mount_point {;volume = "local-lvm";size = "1G";path = "/%s";` + more + "};"
		return container("box", alone+fmt.Sprintf(one, "a")+fmt.Sprintf(one, "b"))
	}
	f := edited(t, mounts(""), mounts("backup = true;"))
	f.Plan(everything...).OK()
	f.Sim.Edit(f.Guest("box").VMID, func(g *pvesim.Guest) {
		g.Config["mp1"], g.Config["mp2"] = g.Config["mp0"], g.Config["mp1"]
		delete(g.Config, "mp0")
	})
	f.Apply(everything...).Refused("would lose mp1")
	f.NoWrites()
}

func TestACloneOfThePlansOwnTemplateIsCheckedWhenThatIsThere(t *testing.T) {
	t.Parallel()
	f := flat(t, cluster())
	configure(f, block("base", "vm_id = 500;template = true;"+stopped+strings.Replace(zfs, "scsi0", "ide2", 1)),
		block("copy", clone("vm_id = "+vmType+".base.vm_id")+stopped+cloud("")))
	if o := f.Apply(everything...); !strings.Contains(o.String(), "would lose ide2") || len(f.Sim.Named("copy")) > 0 {
		t.Error(o)
	}
	f.Apply(everything...).Refused("ide2 detached", "copy:detach")
	f.Apply(allowing("copy:detach")...).OK()
}
