package preflight

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const vmType = "proxmox_virtual_environment_vm"

var everything = []string{"--all", "--target=" + vmType + ".{name}", "--parallelism=32", "--max-down=32"}

func flat(t *testing.T, options pvesim.Options) *testkit.Fleet {
	config := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer)}}
	return testkit.NewFleet(t, testkit.FleetOptions{Sim: options, Config: config})
}

func configure(f *testkit.Fleet, blocks ...string) {
	f.WriteFile(filepath.Join("config", "envs", "prod", "guests.tf"), strings.ReplaceAll(strings.Join(blocks, ";"), ";", "\n"))
}

func block(name, arguments string) string {
	if !strings.HasPrefix(arguments, onSecond) {
		arguments = `node_name = "pve1";` + arguments
	}
	return fmt.Sprintf("resource %q %q {;name = %q;migrate = true;stop_on_destroy = true;%s;}", vmType, name, name, arguments)
}

// prepare makes the VMs that the edits begin with, and leaves the configuration edited.
func prepare(t *testing.T, edits []edit) *testkit.Fleet {
	f := flat(t, cluster())
	addTemplates(f.Sim)
	var before, after []string
	for i, e := range edits {
		vmid := fmt.Sprintf("vm_id = %d;", 100+i)
		if e.before != "" {
			before = append(before, block(e.name, e.before+vmid))
		}
		after = append(after, block(e.name, e.after+vmid))
	}
	configure(f, before...)
	f.Apply(everything...).OK()
	for i, e := range edits {
		if e.byHand != nil {
			e.byHand(f.Sim, 100+i)
		}
	}
	configure(f, after...)
	f.Sim.Reset()
	return f
}

func TestEachEditIsRefusedForItsOwnReason(t *testing.T) {
	t.Parallel()
	edits := slices.Concat(refusedEdits, unseenEdits)
	f := prepare(t, edits)
	left := slices.Clone(f.Apply(everything...).Refused().Errors)
	f.NoWrites()
	for _, e := range edits {
		at := slices.IndexFunc(left, func(f *fault.Fault) bool { return f.VM == e.name && f.Summary == e.summary })
		if at < 0 {
			t.Errorf("%s was not refused with %q", e.name, e.summary)
			continue
		}
		if text := left[at].Error(); !strings.Contains(text, e.words) || left[at].Next == "" {
			t.Errorf("want %q and a next step in:\n%s", e.words, text)
		}
		left = slices.Delete(left, at, at+1)
	}
	if len(left) > 0 {
		t.Errorf("more was refused:\n%v", left.Err())
	}
}

// A refusal is only right if the edit would have failed. Tofu has no guards, and the provider retries for long.
func TestTofuFailsAtEachRefusedEdit(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("set FLEET_TEST_WHOLE=1")
	}
	t.Parallel()
	f := prepare(t, refusedEdits)
	o := f.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve", "-no-color", "-parallelism=64")
	for _, e := range refusedEdits {
		if !strings.Contains(o.Stderr, "with "+vmType+"."+e.name+",") {
			t.Errorf("tofu did not fail at %s", e.name)
		}
	}
	if t.Failed() {
		t.Log(o.Stderr)
	}
}

func TestWhatProxmoxTakesIsNotRefused(t *testing.T) {
	t.Parallel()
	f := prepare(t, goodEdits)
	o := f.Apply(everything...).OK()
	if len(o.Changes) != len(goodEdits) || slices.ContainsFunc(o.Warnings, func(w string) bool { return !strings.Contains(w, "vms_last") }) {
		t.Error(o)
	}
}

func TestACloneNeedsWhatItInherits(t *testing.T) {
	t.Parallel()
	f := flat(t, cluster())
	addTemplates(f.Sim)
	f.Sim.Set(9002, map[string]string{"ide2": ""})
	configure(f, block("heir", onSecond+clone(oddTemplate)))
	f.Apply(everything...).Refused("Too many cores", `net0 on "vmbr1"`)
	f.NoWrites()
	configure(f, block("heir", onSecond+clone(oddTemplate)+cores("")+card("")))
	f.Apply(everything...).OK()
}

func TestATemplateOfThePlanIsNotMissingAndOutlivesNoClone(t *testing.T) {
	t.Parallel()
	f := flat(t, cluster())
	template := block("base", "vm_id = 500;template = true;"+stopped+zfs)
	configure(f, template, block("copy", clone("vm_id = "+vmType+".base.vm_id;full = false")))
	f.Apply(everything...).OK()

	target := "--target=" + vmType + ".{name}"
	f.Apply("copy", target, "--state=forgotten", "--allow=copy:forget").OK()
	configure(f, template)
	f.Sim.Reset()
	f.Apply("base", target, "--state=absent", "--allow=base:destroy").
		Refused("Template has linked clones", fmt.Sprint(f.Guest("copy").VMID))
	f.NoWrites()
	f.Sim.Remove(f.Guest("copy").VMID)
	f.Apply("base", target, "--state=absent", "--allow=base:destroy").OK()
}

func TestAContainerIsCheckedToo(t *testing.T) {
	t.Parallel()
	f := flat(t, cluster())
	container := func(template, store, bridge string) string {
		return fmt.Sprintf(`resource "proxmox_virtual_environment_container" "box" {;node_name = "pve1";
			operating_system {;template_file_id = %q;};disk {;datastore_id = %q;};cpu {;cores = 8;};
			network_interface {;name = "eth0";bridge = %q;};}`, template, store, bridge)
	}
	configure(f, container("local:vztmpl/alpine.tar.zst", "nfs", "vmbr9"))
	f.Apply("--all").Refused("Image is missing", "holds no containers", "No such bridge")
	f.NoWrites()
	box := container(pvesim.ContainerTemplate, "local-zfs", "vmbr1")
	configure(f, box)
	f.Apply("--all").OK()
	configure(f, box, `resource "proxmox_virtual_environment_container" "copy" {;node_name = "pve1"`,
		clone("vm_id = proxmox_virtual_environment_container.box.vm_id"), `mount_point {;volume = "tank";size = "1G";path = "/d";};}`)
	f.Apply("--all").Refused(`needs the store "tank"`, "its mount point's volume")
}

func TestADiskMayLeaveAStoreThatIsRetired(t *testing.T) {
	t.Parallel()
	f := edited(t, block("app", zfs), block("app", zfs+cores("cores = 2")))
	f.Sim.AddStore(pvesim.Store{Name: "local-zfs", Type: "zfspool", Content: []string{"rootdir"}})
	f.Apply(everything...).Refused("Store can't be used", "holds no disks")
	configure(f, block("app", lvm))
	f.Apply(everything...).OK()
}

func TestWhatWouldFailOnlyLaterIsAWarning(t *testing.T) {
	t.Parallel()
	f := flat(t, cluster())
	f.Sim.AddFile("local:snippets/one.yaml", "pve1")
	userData := cloud(`user_data_file_id = "local:snippets/one.yaml"`)
	tagged := card(`bridge = "vmbr1";vlan_id = 30`)
	configure(f, block("mover", userData), block("tagged", tagged))
	f.Apply(everything...).OK()
	f.Sim.SetNode("pve1", pvesim.NodeLayout{CPUs: 4, Bridges: []pvesim.Bridge{{Name: "vmbr1", VLANAware: true, VIDs: "10-19"}}})
	configure(f, block("mover", onSecond+userData), block("tagged", tagged+cores("cores = 2")))
	warns(t, f.Plan(everything...).OK(), "needs local:snippets/one.yaml to start", "10-19, and not 30")
}
