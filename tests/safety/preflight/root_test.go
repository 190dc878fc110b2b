package preflight

import (
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	rawPCI   = `hostpci {;device = "hostpci0";id = "0000:01:00.0";};`
	hook     = `hook_script_file_id = "local:snippets/user.yaml";`
	rootDisk = `disk {;interface = "scsi0";datastore_id = "";path_in_datastore = "/dev/sdb";file_format = "raw";};`
	debian   = `operating_system {;template_file_id = "` + pvesim.ContainerTemplate + `";};` +
		`disk {;datastore_id = "local-zfs";};`
	alone = debian + "unprivileged = true;"
)

func vm(name, arguments string) string { return block(name, stopped+arguments) }

func cloned(name, arguments string) string {
	return keyed(clonedType, name, stopped+fromData+arguments)
}

func bare(name, arguments string) string { return keyed(bareType, name, arguments) }

// rootEdits are made with a token, to what root has made. One with no before is a create, and one with no words passes.
var rootEdits = []struct {
	name          string
	as            func(name, arguments string) string
	before, after string
	words         string
}{
	{"pci", vm, plain, rawPCI, "PCI resource mapping"},
	{"new-pci", vm, "", rawPCI, "0000:01:00.0"},
	{"pci-removed", vm, rawPCI, plain, "hostpci0 changed or removed"},
	{"usb", vm, plain, `usb {;host = "1234:5678";};`, "USB resource mapping"},
	{"serial", vm, plain, `serial_device {;device = "/dev/ttyS0";};`, `"socket"`},
	{"serial-to-socket", vm, `serial_device {;device = "/dev/ttyS0";};`, "serial_device {;};", "serial0 changed"},
	{"args", vm, plain, `kvm_arguments = "-no-hpet"`, "kvm_arguments"},
	{"args-removed", vm, `kvm_arguments = "-no-hpet"`, plain, "kvm_arguments"},
	{"hook", vm, plain, hook, "hook_script_file_id"},
	{"affinity", vm, plain, cores(`affinity = "0-1"`), "cpu.affinity"},
	{"beside-arch", vm, cores(`architecture = "x86_64"`), cores(`architecture = "x86_64";cores = 2`), "cpu.architecture"},
	{"hugepages", vm, "", cores("numa = true") + `memory {;hugepages = "2";};`, "memory.hugepages"},
	{"beside-shared", vm, "memory {;shared = 8;};", "memory {;shared = 8;dedicated = 640;};", "memory.shared"},
	{"sev", vm, "", "amd_sev {;};", "amd_sev"},
	{"path", vm, "", rootDisk, "/dev/sdb"},
	{"beside-path", vm, rootDisk, rootDisk + strings.Replace(zfs, "scsi0", "scsi1", 1), "/dev/sdb"},
	{"source-pci", vm, "", clone("vm_id = 9007"), "cloned from a VM that has"},
	{"source-hook", vm, "", clone("vm_id = 9008"), "hook script of its source"},
	{"cloned-affinity", cloned, `cpu = { affinity = "0" }`, `cpu = { affinity = "0" };` + plain, "cpu.affinity"},
	{"bare-affinity", bare, `cpu = { affinity = "0" }`, plain, "cpu.affinity"},
	{"keyctl", container, "", alone + "features {;keyctl = true;}", "features keyctl"},
	{"privileged", container, "", debian + "unprivileged = false;features {;nesting = true;}", "privileged container"},
	{"nesting-later", container, alone, alone + "features {;nesting = true;}", "features fuse, keyctl, mknod"},
	{"bind", container, "", alone + `mount_point {;volume = "/srv";path = "/srv";}`, "path /srv"},
	{"device", container, alone, alone + `device_passthrough {;path = "/dev/net/tun";}`, "device_passthrough"},
	{"box-hook", container, alone, alone + hook, "hook_script_file_id"},

	{"beside-pci", vm, rawPCI, rawPCI + cores("cores = 2"), ""},
	{"beside-affinity", vm, cores(`affinity = "0"`), cores(`affinity = "0";cores = 2`), ""},
	{"beside-args", vm, `kvm_arguments = "-no-hpet";` + hook, `kvm_arguments = "-no-hpet";` + hook + plain, ""},
	{"tag-beside-path", vm, rootDisk, rootDisk + plain, ""},
	{"mapped", vm, plain, `hostpci {;device = "hostpci0";mapping = "gpu";};usb {;host = "spice";};serial_device {;};`, ""},
	{"nesting", container, "", alone + "features {;nesting = true;}", ""},
	{"beside-keyctl", container, alone + "features {;keyctl = true;}", alone + plain + "features {;keyctl = true;}", ""},
}

func TestWhatOnlyRootMayWriteIsForeseen(t *testing.T) {
	t.Parallel()
	f := withDataTemplate(t)
	f.Sim.AddGuest(pvesim.Guest{VMID: 9007, Config: map[string]string{"template": "1", "hostpci0": "0000:01:00.0"}})
	f.Sim.AddGuest(pvesim.Guest{VMID: 9008, Config: map[string]string{"template": "1", "hookscript": "local:snippets/user.yaml"}})
	f.Sim.SetUser("root@pam", "opens the simulator alone", pvesim.ACL{"/": f.Sim.Privileges()})
	login := func(provider string) { f.WriteFile(filepath.Join("config", "envs", "prod", "main.tf"), provider) }
	var before, after []string
	for _, e := range rootEdits {
		if e.before != "" {
			before = append(before, e.as(e.name, e.before))
		}
		after = append(after, e.as(e.name, e.after))
	}
	login(strings.Replace(testkit.OneServer, "api_token = var.server_api_tokens.pve",
		"username = \"root@pam\"\npassword = \"opens the simulator alone\"", 1))
	configure(f, before...)
	f.Apply(everything...).OK()
	configure(f, after...)
	f.Plan(everything...).OK()

	login(testkit.OneServer)
	f.Sim.Reset()
	refusals := f.Apply(everything...).Refused("root@pam").Errors
	f.NoWrites()
	// A refusal is only right if Proxmox would have refused. Tofu has no guards.
	tofu := f.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve", "-no-color", "-parallelism=64")
	for _, e := range rootEdits {
		var said string
		for _, refusal := range refusals {
			if strings.HasSuffix(refusal.Address, "."+e.name) {
				said += refusal.Error()
			}
		}
		failed := strings.Contains(tofu.Stderr, "."+e.name+",\n")
		if wanted := e.words != ""; wanted != (said != "") || !strings.Contains(said, e.words) || failed != wanted {
			t.Errorf("%s: want %q; tofu failed: %v; we said: %s", e.name, e.words, failed, said)
		}
	}
	if t.Failed() {
		t.Log(tofu.Stderr)
	}
}
