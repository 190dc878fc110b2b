package impact

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/guest/guesttest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// diffOf returns the lines of a change's diff, without its heading and its notes.
func diffOf(c *plan.Change) string {
	line := report.ChangeOf(&review.Item{Change: c, Cause: c.Cause, Effect: Assess(c)}, report.Planned)
	line.Notes = nil
	_, lines, _ := strings.Cut(report.Diff([]report.Change{line}), "\n  ")
	return strings.ReplaceAll(strings.TrimSpace(lines), "\n  ", " | ")
}

func TestSources(t *testing.T) {
	cores := func(n int) string { return fmt.Sprintf("cpu = [{cores = %d}]", n) }
	const (
		one  = `network_device = [{bridge = "a"}]`
		two  = `network_device = [{bridge = "a"}, {bridge = "b"}]`
		gap  = `network_device = [{bridge = ""}, {bridge = "b"}]`
		pci  = `{device = "hostpci1", id = "y"}]`
		both = `hostpci = [{device = "hostpci0", id = "x"}, ` + pci
	)
	for name, test := range map[string]struct{ stored, before, after, want string }{
		"edited":  {cores(2), cores(2), cores(8), "cores: 2 -> 8  [edit, restart]"},
		"drifted": {cores(2), cores(8), cores(2), "cores: 8 -> 2  [drift, restart]"},
		"both": {cores(2), cores(6), cores(8),
			"cores: 6 -> 8 (it overwrites drift: the state has a third value)  [edit, restart]"},
		"null read as empty":   {`description = null`, `description = ""`, `description = "a"`, `description: "" -> a  [edit, live]`},
		"card added by hand":   {one, two, one, "net1 removed: {bridge=b}  [drift, live]"},
		"card edited away":     {two, two, one, "net1 removed: {bridge=b}  [edit, live]"},
		"first card unplugged": {two, gap, two, "net0 added: {bridge=a}  [drift, live]"},
		"first PCI device":     {both, both, `hostpci = [` + pci, "hostpci0 removed: {device=hostpci0, id=x}  [edit, restart]"},
		"disks that shift": {disks("scsi0 20", "scsi3 5"), disks("scsi0 20", "scsi2 9", "scsi3 5"), disks("scsi0 20", "scsi3 6"),
			"scsi2 detached: {datastore_id=z, interface=scsi2, size=9}  [drift, detach] | scsi3.size: 5 -> 6  [edit, live]"},
		"stopped by hand": {``, `started = false`, `started = true, ` + cores(8),
			"cores: 4 -> 8  [edit, live] | started: false -> true  [drift, start]"},
		"TPM": {``, `tpm_state = [{version = "v2.0"}]`, `tpm_state = []`, "tpm_state.version: v2.0 -> none  [drift, detach]"},
	} {
		c := change(t, "", test.before, test.after)
		c.Stored = guesttest.Value(t, base, test.stored)
		if got := diffOf(c); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
		c.ImportID = "pve1/100"
		if got := diffOf(c); strings.Contains(got, "drift") {
			t.Errorf("%s, imported: %s", name, got)
		}
	}
}

func TestDetailsOfOtherActions(t *testing.T) {
	none := cty.NullVal(cty.DynamicPseudoType)
	old := guesttest.Value(t, `id = "1", vm_id = 1, description = "a\nb", usb = [{host = "h"}]`)
	config := guesttest.Value(t, `id = null, vm_id = 2, description = "a\nb", usb = []`)
	planned := guesttest.Value(t, `id = unknown, vm_id = 2, description = "a\nb", usb = []`)
	for name, test := range map[string]struct {
		change plan.Change
		want   string
	}{
		"create": {plan.Change{Action: plan.Create, Stored: none, Before: none, After: planned},
			`description: "a\nb"  [edit, create] | vm_id: 2  [edit, create]`},
		"vanished": {plan.Change{Action: plan.Create, Cause: plan.Vanished, Stored: old, Before: none, After: planned},
			`it is in the state, but was not found  [drift, create] | description: "a\nb"  [drift, create] | vm_id: 2  [edit, create]`},
		"replace": {plan.Change{Action: plan.Replace, Stored: old, Before: old, After: planned},
			"vm_id: 1 -> 2  [edit, replace] | usb0 removed: {host=h}  [edit, create]"},
		"destroy": {plan.Change{Action: plan.Delete, Stored: planned, Before: old, After: none},
			`description: "a\nb"  [edit, destroy] | usb0: {host=h}  [edit, destroy] | vm_id: 1  [edit, destroy]`},
	} {
		c := test.change
		c.Addr, c.Config, c.ForcedBy = change(t, "", "", "").Addr, config, []cty.Path{cty.GetAttrPath("vm_id")}
		if got := diffOf(&c); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestAMapOfBlocksIsComparedByKey(t *testing.T) {
	with := func(password string, keys ...string) cty.Value {
		blocks := map[string]cty.Value{}
		for _, key := range keys {
			blocks[key] = guesttest.Value(t, fmt.Sprintf(`bridge = "b", password = %q`, password))
		}
		return cty.ObjectVal(map[string]cty.Value{"network": cty.MapVal(blocks)})
	}
	c := change(t, "other", "", "")
	c.Before, c.After = with("hunter1", "net0", "net1"), with("hunter2", "net0")
	network := cty.GetAttrPath("network")
	c.Sensitive = []cty.Path{network.IndexString("net0").GetAttr("password"), network.IndexString("net1").GetAttr("password")}
	const want = "network.net1 removed: {bridge=b, password=(sensitive)}  [edit, unknown] | " +
		"network.net0.password: (sensitive) -> (sensitive)  [edit, unknown]"
	if got := diffOf(c); got != want {
		t.Errorf("got %s", got)
	}
	c.Addr.Resource.Type = "proxmox_cloned_vm"
	if got := told(Assess(c)); !strings.Contains(got, "| net1 only leaves the configuration, and stays on the VM") {
		t.Error(got)
	}
}

func TestEachDifferenceOfAKeyedVMHasItsOwnImpact(t *testing.T) {
	for _, test := range []struct{ typ, after, want string }{
		{"proxmox_cloned_vm", `started = false`, "description: none -> a  [edit, live] | started: true -> false  [edit, stop]"},
		{"proxmox_vm", `stop_on_destroy = true`, "description: none -> a  [edit, live] | stop_on_destroy: none -> true  [edit, none]"},
	} {
		if got := diffOf(change(t, test.typ, "", `description = "a", `+test.after)); got != test.want {
			t.Errorf("%s: got %s", test.typ, got)
		}
	}
}

func TestNoReasonAndNoListIsCut(t *testing.T) {
	var arguments, tags []string
	for i := range 40 {
		arguments = append(arguments, fmt.Sprintf("a%d = 1", i))
		tags = append(tags, fmt.Sprintf("a-rather-long-tag-%d", i))
	}
	list, _ := json.Marshal(tags)
	for _, typ := range []string{guest.VMType, "other"} {
		e := Assess(change(t, typ, "", strings.Join(arguments, ", ")+", tags = "+string(list)))
		if text := told(e); len(e.Reasons) != 41 || len(e.Differences) != 41 ||
			!strings.Contains(text, strings.Join(tags, ", ")) || strings.Contains(text, " more") {
			t.Errorf("%s: %s", typ, text)
		}
	}
}
