package impact

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/guest/guesttest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// What the provider really does is tested in impacttest. These tests cover
// the wording, and what no run against the simulator can show.

const base = `node_name = "pve1", vm_id = 100, started = true, agent = [{enabled = true, timeout = "5m"}], cpu = [{cores = 4}]`

func disks(list ...string) string {
	for i, d := range list {
		f := append(strings.Fields(d), "")
		list[i] = fmt.Sprintf(`{interface = %q, size = %s, datastore_id = "z", path_in_datastore = %q}`, f[0], f[1], f[2])
	}
	return "disk = [" + strings.Join(list, ", ") + "]"
}

func change(t *testing.T, typ, before, after string) *plan.Change {
	t.Helper()
	return &plan.Change{
		Addr: addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: cmp.Or(typ, guest.VMType), Name: "this"}}, Action: plan.Update,
		Before: guesttest.Value(t, base, before), After: guesttest.Value(t, base, before, after),
	}
}

func told(e review.Effect) string {
	s := string(e.Impact)
	for i, set := range []bool{e.Restarts(), e.Stops, e.NeedsOff} {
		if set {
			s += []string{" restarts", " stops", " off"}[i]
		}
	}
	return strings.Join(append([]string{s + ": " + strings.Join(report.Reasons(e.Reasons), "; ")}, report.Notes(&review.Item{Change: &plan.Change{}, Effect: e})...), " | ")
}

func TestUpdates(t *testing.T) {
	for name, test := range map[string]struct{ typ, before, after, want string }{
		"worst reason first": {after: `cpu = [{cores = 8}], description = "a b"`, want: `restart restarts: cores 4 -> 8; description none -> "a b"`},
		"null is zero":       {before: `description = null, tags = []`, after: `description = "", id = unknown`, want: "none: only the state's record of it changes"},
		"no rule":            {after: `cpu = [{cores = 4, turbo = true}]`, want: "unknown restarts: cpu.turbo none -> true | no rule covers cpu.turbo"},
		"no rule, stopped": {before: `started = false`, after: `turbo = true`,
			want: "unknown: turbo none -> true | no rule covers turbo | it is stopped, so nothing restarts"},
		"no rule in a new device": {after: `network_device = [{bridge = "vmbr0", turbo = true}]`,
			want: "unknown restarts: net0.turbo none -> true; net0 added (vmbr0) | no rule covers net0.turbo"},
		"power not known": {after: `started = unknown`, want: "unknown restarts: started true -> (known after apply) | no rule covers started"},
		"detach hides no restart": {before: disks("scsi0 20 a", "scsi2 9 b", "scsi3 5 c"), after: `cpu = [{cores = 8}], ` + disks("scsi0 30 a", "scsi3 5 b"),
			want: "detach restarts: scsi2 detached (9G, z); cores 4 -> 8; scsi0 20G -> 30G | Proxmox keeps the volume of scsi2 as an unused disk"},
		"detached by hand":     {before: `disk = [{interface = ""}]`, after: disks("scsi0 20"), want: "live: scsi0 added (20G, z)"},
		"long text is not cut": {after: `description = "` + strings.Repeat("x", 199) + `"`, want: "live: description none -> (text of 199 bytes)"},
		"container":            {typ: guest.ContainerType, after: `memory = [{swap = 1}]`, want: "restart restarts off: memory.swap none -> 1"},
		"guest with no table":  {typ: "proxmox_vm_qemu", after: `vm_id = 1`, want: "unknown restarts off: vm_id 100 -> 1"},
		"any other resource":   {typ: "other", before: `id = "1", on = true`, after: `id = unknown, on = false`, want: "unknown: on true -> false"},
	} {
		if got := told(Assess(change(t, test.typ, test.before, test.after))); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestOtherActions(t *testing.T) {
	c := change(t, "", disks("scsi0 20"), `vm_id = 101, id = unknown`)
	c.ForcedBy = []cty.Path{cty.GetAttrPath("vm_id")}
	for action, want := range map[plan.Action]string{
		plan.Keep:    "none: ",
		plan.Forget:  "none: it leaves the state, and lives on",
		plan.Create:  "create: node_name pve1; vm_id 101; cores 4; scsi0 20G",
		plan.Replace: "replace stops off: vm_id 100 -> 101",
		plan.Delete:  "destroy stops off: node_name pve1; vm_id 100; cores 4; scsi0 20G",
	} {
		c.Action = action
		if got := told(Assess(c)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", action, got, want)
		}
	}
	c = change(t, "terraform_data", `input = 1`, `input = 2`)
	c.Provider.Provider = addr.Builtin
	if got := told(Assess(c)); got != "none: input 1 -> 2" {
		t.Error(got)
	}
}

func TestSecretsStayOutOfEveryAction(t *testing.T) {
	value := func(s string) string {
		return strings.ReplaceAll(`initialization = [{ip_config = [{ipv4 = [{address = "S"}]}], user_account = [{password = "S"}]}]
			network_device = [{bridge = "S"}], input = {S = "S"}, tags = ["a", "S"]`, "S", s)
	}
	for _, typ := range []string{guest.VMType, "other"} {
		for _, action := range []plan.Action{plan.Create, plan.Update, plan.Replace, plan.Delete} {
			for _, before := range []string{"", value("hunter1")} {
				c := change(t, typ, before, value("hunter2"))
				init := cty.GetAttrPath("initialization").IndexInt(0)
				c.Action, c.Config, c.ForcedBy = action, c.After, []cty.Path{nil}
				c.Sensitive = []cty.Path{init.GetAttr("ip_config"), init.GetAttr("user_account").IndexInt(0).GetAttr("password"),
					cty.GetAttrPath("network_device").IndexInt(3).GetAttr("bridge"), cty.GetAttrPath("input"), cty.GetAttrPath("tags").IndexInt(1)}
				if got := told(Assess(c)) + diffOf(c); strings.Contains(got, "hunter") || action == plan.Update && !strings.Contains(got, hidden) {
					t.Errorf("%s of %s: %s", action, typ, got)
				}
			}
		}
	}
}

func TestObstacles(t *testing.T) {
	two := disks("scsi0 20 vm-100-disk-0", "scsi3 9 vm-100-disk-1")
	for name, test := range map[string]struct{ before, after, want string }{
		"volume stays with its position": {two, disks("scsi0 20 vm-100-disk-0", "scsi2 9 vm-100-disk-1", "scsi3 9"), "Disk would get another disk's volume"},
		"volume of a disk that leaves":   {two, disks("scsi0 20 vm-100-disk-0", "scsi2 50 vm-100-disk-1"), "Disk would get another disk's volume"},
		"same disk, new interface":       {two, disks("scsi0 20 vm-100-disk-0", "scsi2 9 vm-100-disk-1"), ""},
		"new disk first":                 {two, disks("scsi0 20 vm-100-disk-0", "scsi2 5", "scsi3 9 vm-100-disk-1"), ""},
		"disks not known":                {two, `disk = unknown`, "Disks are not known yet"},
		"boot disk":                      {two, `boot_order = ["scsi3"], ` + disks("scsi0 20"), "Boot disk would be detached"},
		"another VMID's volume grown":    {disks("scsi0 20 vm-1000-disk-0"), disks("scsi0 30"), "Disk is not the VM's own"},
		"own file grown":                 {disks("scsi0 20 100/vm-100-disk-0.raw"), disks("scsi0 30"), ""},
		"template back":                  {`template = true`, `template = false`, "Template can't become a VM"},
		"grown beside a held restart":    {two, `reboot_after_update = false, cpu = [{cores = 8}], ` + disks("scsi0 30", "scsi3 9"), "Change needs the VM switched off"},
		"nameservers emptied":            {`initialization = [{dns = [{servers = ["192.0.2.1"]}]}]`, `initialization = [{dns = []}]`, ""},
	} {
		var got string
		for _, f := range Obstacles(change(t, "", test.before, test.after), "a") {
			got += f.Summary
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAttainable(t *testing.T) {
	drives := func(ssd, iothread bool) string {
		return fmt.Sprintf(`disk = [{interface = "scsi0", ssd = true, iothread = true},
			{interface = "virtio0", ssd = %t, iothread = true}, {interface = "sata0", ssd = true, iothread = %t}]`, ssd, iothread)
	}
	for name, test := range map[string]struct{ prior, config, want string }{
		"tags as Proxmox spells them": {`tags = ["a", "db"]`, `tags = ["DB", "a"]`, `tags = ["a", "db"]`},
		"a new tag":                   {`tags = ["a"]`, `tags = ["DB", "a"]`, `tags = ["DB", "a"]`},
		"options that a bus lacks":    {drives(false, false), drives(true, true), drives(false, false)},
		"new disks":                   {`disk = []`, drives(true, true), drives(true, true)},
	} {
		config := guesttest.Value(t, test.config)
		if got := Attainable(guest.VMType, guesttest.Value(t, test.prior), config, config); !got.RawEquals(guesttest.Value(t, test.want)) {
			t.Errorf("%s: got %#v", name, got)
		}
	}
}

func TestUncheckedVersion(t *testing.T) {
	bpg := addr.Provider{Namespace: "bpg", Type: "proxmox"}
	if Unchecked(bpg, Checked[0]) != nil || Unchecked(addr.Builtin, "1.0.0") != nil || Unchecked(bpg, "0.113.1") == nil {
		t.Error("only another release of bpg/proxmox should get the warning")
	}
}
