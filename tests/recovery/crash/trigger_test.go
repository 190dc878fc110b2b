package crash_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// A roll changes a shared trigger first, and may stop before each guest has had its turn.

const (
	version   = `resource "terraform_data" "version" { input = var.value }`
	byVersion = "lifecycle { replace_triggered_by = [terraform_data.version] }"
)

// pinned are guests whose successors have the same VMID and MAC.
func pinned(more string) string {
	return lines(`resource "proxmox_virtual_environment_vm" "vm" {;` + members +
		`;name = each.key;node_name = "pve1";` +
		`vm_id = 200 + index(["a", "b", "c"], each.key);disk {;datastore_id = "local-zfs";interface = "scsi0";};` +
		`network_device { mac_address = "02:00:00:00:00:0${upper(each.key)}" };` + more + ";}")
}

func editConfig(t *testing.T, f *testkit.Fleet, oldNew ...string) {
	t.Helper()
	file := filepath.Join(f.ConfigDir, "envs/prod/main.tf")
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	f.WriteFile(file, strings.NewReplacer(oldNew...).Replace(string(text)))
}

func TestAStoppedRollDoesNotLoseItsTrigger(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ guests, ending string }{
		"started":   {pinned(byVersion), "/start"},
		"stopped":   {pinned(byVersion), "/stop"},
		"destroyed": {pinned(byVersion), "/qemu/200"},
		"clones":    {clonesOf("9000", byVersion), "/start"},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "started" {
				wholeOnly(t)
			}
			f := rollDue(t, lines(version)+c.guests)
			killAfter(t, f, 1, c.ending, replacing("--all")...)
			f.NewHome()
			f.Apply(replacing("--all")...).OK()
			powerOrder(t, f, oneByOne)
			f.Apply("--all").Unchanged()
		})
	}
}

func TestAGuestThatAwaitsItsTurnCanBeKept(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, lines(version)+pinned(byVersion))
	killAfter(t, f, 1, "/start", replacing("--all")...)
	f.Plan("c").Refused("a roll that stopped before this one's turn")
	editConfig(t, f, byVersion, "# no trigger")
	f.Apply("--all").OK()
	f.TofuPlansNoChange()
	editConfig(t, f, "# no trigger", byVersion)
	f.Apply("--all").Unchanged()
	powerOrder(t, f, "-a +a")
}

func TestAGuestThatAwaitsItsTurnIsFollowedAndRunsItsCommands(t *testing.T) {
	wholeOnly(t)
	log := filepath.Join(t.TempDir(), "log")
	f := rollDue(t, lines(version)+pinned(byVersion+
		`;provisioner "local-exec" {;when = destroy;command = "printf ${self.name} >> `+log+`";}`))
	killAfter(t, f, 1, "/start", replacing("--all")...)
	editConfig(t, f, `_vm" "vm" {`, `_vm" "new" {`, version,
		version+lines("moved {;from = "+vmBlock+";to = proxmox_virtual_environment_vm.new;}"))
	f.Apply(replacing("a,b")...).OK()
	f.Apply(replacing("--all")...).OK()
	powerOrder(t, f, oneByOne)
	if got, _ := os.ReadFile(log); string(got) != "abc" {
		t.Errorf("the commands ran for %q", got)
	}
	f.Apply("--all").Unchanged()
}

func TestATriggerThatFailsCondemnsNoGuest(t *testing.T) {
	t.Parallel()
	image := lines(`resource "proxmox_download_file" "image" {;node_name = "pve1";datastore_id = "local";` +
		`content_type = "import";file_name = "base.qcow2";url = "https://example.com/${var.value}.qcow2";}`)
	args := replacing("--all", "--allow=proxmox_download_file.image:replace")
	failedAt := func(t *testing.T, fault pvesim.Fault) *testkit.Fleet {
		t.Helper()
		wholeOnly(t)
		f := rollDue(t, image+pinned("lifecycle { replace_triggered_by = [proxmox_download_file.image] }"))
		fault.Status, fault.Times = 403, pvesim.Always
		f.Sim.Inject(fault)
		if o := f.Apply(args...); o.Code == 0 {
			t.Fatalf("want a failure from %v", o)
		}
		f.Sim.ClearFaults()
		powerOrder(t, f, "")
		return f
	}
	t.Run("in its destroy", func(t *testing.T) {
		f := failedAt(t, pvesim.Fault{Method: "DELETE"})
		f.Vars["value"] = 9000
		f.Plan("--all").Unchanged()
		f.TofuPlansNoChange()
	})
	t.Run("in its create", func(t *testing.T) {
		f := failedAt(t, pvesim.Fault{Method: "POST", Path: "/download-url"})
		f.Vars["value"] = 9000
		if o := f.Tofu(testkit.TofuVersions[0]).Run("plan").OK(); !strings.Contains(o.Stdout, " 0 to destroy") {
			t.Errorf("want no destroy from %v", o)
		}
		f.Vars["value"] = 9001
		f.Apply(args...).OK()
		powerOrder(t, f, oneByOne)
	})
}
