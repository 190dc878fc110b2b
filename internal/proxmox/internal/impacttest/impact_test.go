package impacttest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/tests/kit/testkit"
)

// The provider polls once a second, so all guests change at once.
var wide = []string{"--all", "--parallelism=64", "--max-down=200"}

func TestVMs(t *testing.T) {
	t.Parallel()
	newBench(t, guest.VMType, baseVM, vmRows).compare()
}

func TestContainers(t *testing.T) {
	t.Parallel()
	newBench(t, guest.ContainerType, baseContainer, containerRows).compare()
}

func (b *bench) compare() {
	b.write(false)
	b.Apply(wide...).OK()
	before, volumes := b.Sim.Guests(), b.Sim.Volumes()
	b.Sim.Reset()

	b.write(true)
	args := slices.Clone(wide)
	for _, r := range b.rows {
		if action, _, _ := strings.Cut(r.want, " "); action == "replace" || action == "detach" {
			args = append(args, "--allow="+b.address(r)+":"+action)
		}
	}
	result := b.Apply(args...).OK()
	for i, r := range b.rows {
		at := slices.IndexFunc(result.Changes, func(c report.Change) bool { return c.Address == b.address(r) })
		if at < 0 {
			b.t.Errorf("%s: no change was planned", r.name)
			continue
		}
		change, was := result.Changes[at], before[i]
		now, _ := b.Sim.Guest(was.VMID)
		if said, felt := said(change), b.felt(was); said != r.want || felt != r.want || change.Status != report.Applied {
			b.t.Errorf("%s: want %q; the plan said %q, and the guest felt %q\n%+v\nwas %+v\nis  %+v", r.name, r.want, said, felt, change, was, now)
		}
		if r.want != "replace" {
			b.keepsItsData(r, was, volumes)
		}
	}
	if strings.Contains(result.Stdout+result.Stderr, "hunter2") {
		b.t.Error("a password was shown")
	}
	b.Plan(wide...).Unchanged()
}

func said(c report.Change) string {
	words, notes := string(c.Impact), strings.Join(c.Notes, "\n")
	if strings.Contains(notes, "pending in Proxmox until") || strings.Contains(notes, "left to you") {
		words += " pending"
	}
	if strings.Contains(notes, "cuts the power") {
		words += " hard"
	}
	return words
}

// felt names what happened to a guest, from the simulator alone.
func (b *bench) felt(was pvesim.Guest) string {
	saw := map[string]bool{}
	for _, e := range b.Sim.Events(pvesim.Power, pvesim.Effect) {
		saw[e.Action] = saw[e.Action] || e.VMID == was.VMID
	}
	now, _ := b.Sim.Guest(was.VMID)
	waits := len(now.Pending)+len(now.Deleting) > 0
	_, detaching := now.Deleting["sata0"]
	var words string
	switch {
	case saw["destroy"]:
		return "replace"
	case saw["detach"] || detaching:
		words = "detach"
	case was.Running && !now.Running:
		words = "stop"
	case was.Running && (saw["shutdown"] || saw["stop"] || saw["reboot"]):
		words = "restart"
	case saw["migrate"]:
		words = "migrate"
	case saw["start"]:
		words = "start"
	case waits || !cmp.Equal(was.Config, now.Config):
		words = "live"
	default:
		words = "none"
	}
	if waits {
		words += " pending"
	}
	if saw["stop"] {
		words += " hard"
	}
	return words
}

// keepsItsData checks that each disk which is still there holds what it held, and that no volume is attached twice.
func (b *bench) keepsItsData(r row, was pvesim.Guest, volumes []pvesim.Volume) {
	holder := map[int]string{}
	for _, key := range []string{"rootfs", "scsi0", "scsi2", "scsi3", "scsi4"} {
		disk, ok := b.Sim.Disk(was.VMID, key)
		if !ok {
			continue
		}
		old := slices.IndexFunc(volumes, func(v pvesim.Volume) bool { return v.ID == was.Volume(key) })
		if holder[disk.Data] != "" || old >= 0 && volumes[old].Data != disk.Data {
			b.t.Errorf("%s: %s has another disk's data", r.name, key)
		}
		holder[disk.Data] = key
	}
}

func TestWhatIsRefusedAsHopelessDefeatsTofu(t *testing.T) {
	t.Parallel()
	newBench(t, guest.VMType, baseVM, hopelessVMRows).despair()
	newBench(t, guest.ContainerType, baseContainer, hopelessContainerRows).despair()
}

func (b *bench) despair() {
	b.write(false)
	b.Apply(wide...).OK()
	b.Sim.Reset()
	b.write(true)
	refusals := b.Apply(wide...).Refused().Errors
	b.NoWrites()

	tofu := b.Tofu(testkit.TofuVersions[0])
	failed := tofu.Run("apply", "-auto-approve", "-parallelism=64").Stderr
	left := tofu.Run("plan", "-parallelism=64").OK().Stdout
	for _, r := range b.rows {
		if !slices.ContainsFunc(refusals, func(f *fault.Fault) bool { return f.Address == b.address(r) && f.Summary == r.want }) {
			b.t.Errorf("%s: no refusal says %q", r.name, r.want)
		}
		if !strings.Contains(failed, "with "+b.address(r)+",") && !strings.Contains(left, "# "+b.address(r)+" will be updated") {
			b.t.Errorf("%s: tofu brings it about, so it need not be refused", r.name)
		}
	}
}

func TestTablesHaveTheProvidersAttributes(t *testing.T) {
	t.Parallel()
	for _, version := range impact.Checked {
		found, _ := filepath.Glob(filepath.Join(testkit.Mirror(t), addr.DefaultRegistry, "bpg", "proxmox", version, "*", "terraform-provider-*"))
		if len(found) != 1 {
			t.Fatalf("release %s counts as checked, but the mirror has %q", version, found)
		}
		plugin := provider.New(found[0], "", t.TempDir())
		t.Cleanup(plugin.Close)
		schema, err := plugin.Schema(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, typ := range []string{guest.VMType, guest.ContainerType} {
			names := attributes("", schema.Resource(addr.Managed, typ).Block.Type())
			slices.Sort(names)
			if diff := cmp.Diff(names, impact.Attributes(typ)); diff != "" {
				t.Errorf("%s (- has no rule, + is not in the schema):\n%s", typ, diff)
			}
		}
	}
}

func TestAnotherReleaseGetsOneWarning(t *testing.T) {
	t.Parallel()
	b := newBench(t, guest.VMType, baseVM, vmRows[:2])
	packages := filepath.Join(addr.DefaultRegistry, "bpg", "proxmox")
	mirror := filepath.Join(b.Dir, "mirror")
	b.Env["TF_CLI_CONFIG_FILE"] = b.WriteFile("tofurc", fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror))
	if err := os.CopyFS(filepath.Join(mirror, packages, "0.999.0"), os.DirFS(filepath.Join(testkit.Mirror(t), packages, impact.Checked[0]))); err != nil {
		t.Fatal(err)
	}
	b.write(false)
	if warnings := b.Plan("--all").OK().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "this run uses 0.999.0") {
		t.Errorf("got %q", warnings)
	}
}

func attributes(prefix string, object cty.Type) []string {
	var names []string
	for name, t := range object.AttributeTypes() {
		names = append(names, prefix+name)
		if t.IsCollectionType() && t.ElementType().IsObjectType() {
			names = append(names, attributes(prefix+name+".", t.ElementType())...)
		}
	}
	return names
}

func TestEveryVMSettingHasARow(t *testing.T) {
	t.Parallel()
	changed := map[string]bool{"id": true, "ipv4_addresses": true, "ipv6_addresses": true, "mac_addresses": true, "network_interface_names": true} // no settings
	for _, r := range vmRows {
		for name := range object(t, r.after).AsValueMap() {
			changed[name] = true
		}
	}
	for _, key := range impact.Attributes(guest.VMType) {
		if !strings.Contains(key, ".") && !changed[key] {
			t.Errorf("no row changes %s", key)
		}
	}
}
