package handover

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/collection"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

var configurations = map[string]fs.FS{"starter": collection.Starter, "second": os.DirFS("testdata/second")}

// addEntries adds one VM with every default and one with none.
func addEntries(f *testkit.Fleet) {
	f.AddVM("plain")
	f.AddVM("full", values{
		"vm_id": 7131, "node_name": "pve2", "datastore_id": "local-lvm", "vlan_id": 7, "bridge": "vmbr1",
		"cores": 4, "memory_mb": 4096, "balloon_mb": 1024, "cpu_type": "host", "numa": false, "on_boot": false, "started": false,
		"dns_servers": []string{"192.0.2.53", "192.0.2.54"}, "tags": []string{"web", "auth", "tofu"}, "agent_timeout": "1m",
		"os_disk_gb": 30, "docker_disk_gb": 50,
		"extra_disks": values{
			"logs": values{"interface": "scsi3", "size_gb": 10},
			"data": values{"interface": "scsi2", "size_gb": 100, "datastore_id": "ceph"},
		},
	})
}

// forEachPeer runs a test on each backend, with the releases of tofu in turn.
func forEachPeer(t *testing.T, test func(t *testing.T, backend, version string)) {
	for i, backend := range backends {
		for j, version := range testkit.TofuVersions {
			if !testkit.InTurn(testkit.Number(t.Name())+i+j, len(testkit.TofuVersions)) {
				continue
			}
			t.Run(backend+"/"+version, func(t *testing.T) {
				t.Parallel()
				test(t, backend, version)
			})
		}
	}
}

func TestTakingTurnsOnOneState(t *testing.T) {
	t.Parallel()
	for name, config := range configurations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachPeer(t, func(t *testing.T, backend, version string) {
				f := newFleet(t, backend, config)
				tofu := f.Tofu(version)
				addEntries(f)
				tofu.Apply()

				unchanged := frozen(t, f)
				f.Apply("plain", "full").Unchanged()
				unchanged()

				f.VMs["plain"]["cores"] = 3
				f.AddVM("ours")
				ours := f.Apply("plain", "full", "ours").OK()
				wantOption(t, f, "plain", "cores", "3")
				tofu.PlansNoChange()

				var theirs map[string]any
				must(t, json.Unmarshal([]byte(tofu.Run("output", "-json", "vms").OK().Stdout), &theirs))
				if diff := cmp.Diff(any(theirs), ours.Outputs["vms"]); diff != "" || len(theirs) != 3 {
					t.Errorf("the output vms has %d entries (-tofu +ours):\n%s", len(theirs), diff)
				}
			})
		})
	}
}

func TestTofuTakesAStateThatWeBegan(t *testing.T) {
	t.Parallel()
	forEachPeer(t, func(t *testing.T, backend, version string) {
		f := newFleet(t, backend, nil)
		addEntries(f)
		f.Apply("plain", "full").OK()
		f.Tofu(version).PlansNoChange()
		kept := fmt.Sprint(stored(t, f))
		if !strings.Contains(kept, "encrypted_data") || strings.Contains(kept, "192.0.2.") {
			t.Errorf("want only sealed data in:\n%s", kept)
		}
	})
}

func TestEitherConfigurationOpensTheOthersState(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", configurations["second"])
	addEntries(f)
	f.Apply("plain", "full").OK()
	f.Sim.Move(f.Guest("plain").VMID, "pve3")
	f.Apply("plain", "full", "--starter").Unchanged()

	f.AddVM("later", values{"tags": []string{"b", "a"}})
	f.Apply("later", "--starter").OK()
	f.Apply("plain", "full", "later").Unchanged()
	f.TofuPlansNoChange()
}

// The first round is on an empty state, which Postgres locks by other keys than one that exists.
func TestEachIsKeptOutWhileTheOtherHoldsTheLock(t *testing.T) {
	t.Parallel()
	weHold := func(t *testing.T, f *testkit.Fleet, tofu *testkit.TofuRunner, vm string) {
		reached, release := f.HoldRequests(pvesim.Request.IsWrite)
		holder := f.StartApply(vm)
		holder.Reaches(reached)
		rival := tofu.Run("plan")
		release()
		holder.Wait().OK()
		wantIn(t, rival.Stderr, "Error acquiring the state lock")
	}
	tofuHolds := func(t *testing.T, f *testkit.Fleet, tofu *testkit.TofuRunner, vm string) {
		reached, release := f.HoldRequests(pvesim.Request.IsWrite)
		holder := tofu.Start("apply", "-auto-approve")
		holder.Reaches(reached)
		rival := f.Apply(vm, "--lock-timeout=10ms")
		patient := f.StartApply(vm)
		patient.WaitFor("aiting")
		release()
		holder.Wait().OK()
		rival.Refused("lock")
		patient.Wait().Unchanged()
	}
	forEachPeer(t, func(t *testing.T, backend, version string) {
		rounds := []func(*testing.T, *testkit.Fleet, *testkit.TofuRunner, string){weHold, tofuHolds}
		for first := range rounds {
			if first > 0 && backend == "file" && !testkit.Whole() {
				break
			}
			f := newFleet(t, backend, nil)
			tofu := f.Tofu(version)
			tofu.Run("init").OK()
			for i, vm := range []string{"one", "two"} {
				f.AddVM(vm)
				rounds[(first+i)%2](t, f, tofu, vm)
				f.Guest(vm)
			}
		}
	})
}

func TestWhatWeDoNotTargetComesBackIntact(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	tofu := f.Tofu(testkit.TofuVersions[0])
	f.WriteFile("config/envs/prod/more.tf", `
resource "terraform_data" "note" {
  input = sensitive("kept")
  provisioner "local-exec" {
    when    = destroy
    command = "true"
  }
}
output "note" {
  value     = terraform_data.note.output
  sensitive = true
}`)
	f.AddVM("id01")
	km01 := f.AddVM("km01")
	tofu.Apply()

	f.VMs["id01"]["tags"], km01["cores"] = []string{"new"}, 8
	if o := f.Apply("id01").OK(); len(o.Changes) != 1 || strings.Contains(o.Stdout, "kept") {
		t.Errorf("want one change and no sensitive output from %v", o)
	}
	wantOption(t, f, "km01", "cores", "2")
	delete(km01, "cores")
	tofu.PlansNoChange()
}

func TestTheExampleFleetApplies(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	text, err := os.ReadFile(testkit.Root() + "/collection/example/opentofu/prod.tfvars")
	must(t, err)
	const endpoint = "https://pve.example.com:8006/"
	if !strings.Contains(string(text), endpoint) {
		t.Fatalf("the example's endpoint is no longer %s", endpoint)
	}
	f.WriteVarFile(strings.Replace(string(text), endpoint, f.Sim.Endpoint(), 1))
	f.Env["SSL_CERT_FILE"] = f.WriteFile("pve.pem", string(f.Sim.CertificatePEM()))
	f.Sim.SetToken(f.Sim.Token(), documentedACL(t))

	if o := f.Apply("--all", "--starter").OK(); len(o.Changes) != 3 || len(o.Warnings) > 0 {
		t.Errorf("want three changes and no warning from %v", o)
	}
	if o := f.Apply("--all", "--starter").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("want no warning from %v", o)
	}
	f.Apply("db01", "--starter", "--state=absent", "--allow=db01:destroy").OK()
	if left := f.Sim.Guests(); len(left) != 2 {
		t.Errorf("Proxmox has %v", left)
	}
}

// documentedACL is the role that docs/start.md has the reader make.
func documentedACL(t *testing.T) pvesim.ACL {
	page, err := os.ReadFile(testkit.Root() + "/docs/start.md")
	must(t, err)
	_, rest, _ := strings.Cut(string(page), `--privs "`)
	privileges, _, _ := strings.Cut(rest, `"`)
	return pvesim.ACL{"/": strings.Fields(strings.ReplaceAll(privileges, `\`, ""))}
}
