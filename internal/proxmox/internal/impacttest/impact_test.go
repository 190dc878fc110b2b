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
	"fleet.vms/tests/kit/impactrows"
	"fleet.vms/tests/kit/testkit"
)

func TestVMs(t *testing.T) {
	t.Parallel()
	newBench(t, guest.VMType, impactrows.BaseVM, impactrows.VMs).compare()
}

func TestContainers(t *testing.T) {
	t.Parallel()
	newBench(t, guest.ContainerType, impactrows.BaseContainer, impactrows.Containers).compare()
}

func (b *bench) compare() {
	b.write(false)
	b.Apply(wide...).OK()
	before, volumes := b.Sim.Guests(), b.Sim.Volumes()
	b.Sim.Reset()

	b.write(true)
	args := slices.Clone(wide)
	for _, r := range b.guests {
		if action := r.Consent(); action != "" {
			args = append(args, "--allow="+r.Address()+":"+action)
		}
	}
	result := b.Apply(args...).OK()
	for i, r := range b.guests {
		at := slices.IndexFunc(result.Changes, func(c report.Change) bool { return c.Address == r.Address() })
		if at < 0 {
			b.t.Errorf("%s: no change was planned", r.Name)
			continue
		}
		change, was := result.Changes[at], before[i]
		now, _ := b.Sim.Guest(was.VMID)
		said, felt := impactrows.Said(change), b.felt(was)
		if said != r.Want || felt != r.Want || change.Status != report.Applied {
			b.t.Errorf("%s: want %q; the plan said %q, and the guest felt %q\n%+v\nwas %+v\nis  %+v",
				r.Name, r.Want, said, felt, change, was, now)
		}
		if r.Want != "replace" {
			b.keepsItsData(r, was, volumes)
		}
	}
	if strings.Contains(result.Stdout+result.Stderr, "hunter2") {
		b.t.Error("a password was shown")
	}
	b.owesWhatIsPending()
}

// owesWhatIsPending checks that nothing is left to do but the restart of each guest that has a change pending.
func (b *bench) owesWhatIsPending() {
	var want, got []string
	for _, r := range b.guests {
		if r.OwesRestart() {
			want = append(want, "restart "+r.Address())
		}
	}
	for _, c := range b.Plan(wide...).OK().Changes {
		got = append(got, c.Action+" "+c.Address)
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		b.t.Errorf("the next plan (- lacks, + has):\n%s", diff)
	}
}

// felt names what happened to a guest, from the simulator alone.
func (b *bench) felt(was pvesim.Guest) string {
	saw := map[string]bool{}
	for _, e := range b.Sim.Events(pvesim.Power, pvesim.Effect) {
		saw[e.Action] = saw[e.Action] || e.VMID == was.VMID
	}
	now, _ := b.Sim.Guest(was.VMID)
	_, detaching := now.Deleting["sata0"]
	return impactrows.Facts{
		WasRunning: was.Running, Running: now.Running, Destroyed: saw["destroy"], Detached: saw["detach"] || detaching,
		WentDown: saw["shutdown"] || saw["stop"] || saw["reboot"], PowerCut: saw["stop"], Migrated: saw["migrate"],
		Started: saw["start"], Reconfigured: !cmp.Equal(was.Config, now.Config) || was.Pool != now.Pool,
		Pending: len(now.Pending)+len(now.Deleting) > 0,
	}.Felt()
}

// keepsItsData checks that each disk which is still there holds what it held, and that no volume is attached twice.
func (b *bench) keepsItsData(r impactrows.Guest, was pvesim.Guest, volumes []pvesim.Volume) {
	holder := map[int]string{}
	for _, key := range []string{"rootfs", "scsi0", "scsi2", "scsi3", "scsi4"} {
		disk, ok := b.Sim.Disk(was.VMID, key)
		if !ok {
			continue
		}
		old := slices.IndexFunc(volumes, func(v pvesim.Volume) bool { return v.ID == was.Volume(key) })
		if holder[disk.Data] != "" || old >= 0 && volumes[old].Data != disk.Data {
			b.t.Errorf("%s: %s has another disk's data", r.Name, key)
		}
		holder[disk.Data] = key
	}
}

func TestWhatIsRefusedAsHopelessDefeatsTofu(t *testing.T) {
	t.Parallel()
	newBench(t, guest.VMType, impactrows.BaseVM, impactrows.HopelessVMs).despair()
	newBench(t, guest.ContainerType, impactrows.BaseContainer, impactrows.HopelessContainers).despair()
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
	for _, r := range b.guests {
		isWanted := func(f *fault.Fault) bool { return f.Address == r.Address() && f.Summary == r.Want }
		if !slices.ContainsFunc(refusals, isWanted) {
			b.t.Errorf("%s: no refusal says %q", r.Name, r.Want)
		}
		if !strings.Contains(failed, "with "+r.Address()+",") &&
			!strings.Contains(left, "# "+r.Address()+" will be updated") {
			b.t.Errorf("%s: tofu brings it about, so it need not be refused", r.Name)
		}
	}
}

func TestTablesHaveTheProvidersAttributes(t *testing.T) {
	t.Parallel()
	for _, version := range impact.Checked {
		release := filepath.Join(testkit.Mirror(t), addr.DefaultRegistry, "bpg", "proxmox", version)
		found, _ := filepath.Glob(filepath.Join(release, "*", "terraform-provider-*"))
		if len(found) != 1 {
			t.Fatalf("release %s counts as checked, but the mirror has %q", version, found)
		}
		plugin := provider.New(found[0], "", t.TempDir(), nil)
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
		// Only a guest has a processor or a source to clone, and each guest has one of the two.
		for _, typ := range schema.Types(addr.Managed) {
			object := schema.Resource(addr.Managed, typ).Block.Type()
			isGuest := slices.ContainsFunc([]string{"cpu", "clone", "purge_on_destroy"}, object.HasAttribute)
			if known := guest.IsAny(addr.Resource{Mode: addr.Managed, Type: typ}); known != isGuest {
				t.Errorf("%s: it looks like a guest: %v; it has the guards: %v", typ, isGuest, known)
			}
		}
	}
}

func TestAnotherReleaseGetsOneWarning(t *testing.T) {
	t.Parallel()
	b := newBench(t, guest.VMType, impactrows.BaseVM, impactrows.VMs[:2])
	packages := filepath.Join(addr.DefaultRegistry, "bpg", "proxmox")
	mirror := filepath.Join(b.Dir, "mirror")
	b.Env["TF_CLI_CONFIG_FILE"] = b.WriteFile("tofurc",
		fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror))
	release := os.DirFS(filepath.Join(testkit.Mirror(t), packages, impact.Checked[0]))
	if err := os.CopyFS(filepath.Join(mirror, packages, "0.999.0"), release); err != nil {
		t.Fatal(err)
	}
	b.write(false)
	warnings := b.Plan("--all").OK().Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], "this run uses 0.999.0") {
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
	changed := map[string]bool{ // these are no settings
		"id": true, "ipv4_addresses": true, "ipv6_addresses": true, "mac_addresses": true,
		"network_interface_names": true,
	}
	for _, r := range impactrows.VMs {
		after, err := impactrows.Guest{}.Object(r.After)
		if err != nil {
			t.Fatal(err)
		}
		for name := range after.AsValueMap() {
			changed[name] = true
		}
	}
	for _, key := range impact.Attributes(guest.VMType) {
		if !strings.Contains(key, ".") && !changed[key] {
			t.Errorf("no row changes %s", key)
		}
	}
}
