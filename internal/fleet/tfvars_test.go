package fleet

import (
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

func entriesOf(source string) Entries {
	return ReadEntries(value(source), func(vm string) fault.Place { return fault.Place{File: vm + ".tfvars", Line: 3} })
}

func TestEntriesOfAnyShape(t *testing.T) {
	for _, source := range []string{`null`, `unknown`, `"text"`, `[{server = "a"}]`, `{a = 1, b = null, c = unknown}`} {
		if e := entriesOf(source); len(e) != 0 {
			t.Errorf("%s has the entries %v", source, e)
		}
	}
	e := entriesOf(`{a = {vm_id = 120, server = unknown, dns_servers = "192.0.2.1"}, b = {vm_id = "110", ipv4_address = secret}, c = {vm_id = null}}`)
	if ids := e.PinnedIDs(); !slices.Equal(ids, []int{110, 120}) {
		t.Errorf("pinned %v", ids)
	}
	if a, b := e["a"], e["b"]; a.Server != "" || len(a.DNS) != 1 || a.Sensitive || !b.Sensitive || b.Address != "192.0.2.99/24" {
		t.Errorf("read %+v", e)
	}
}

func TestNetwork(t *testing.T) {
	for name, tc := range map[string]struct {
		edit           func(*Host, *Network)
		mismatch, note string
	}{
		"the defaults":    {edit: func(*Host, *Network) {}},
		"other spellings": {edit: func(h *Host, _ *Network) { h.Address, h.PrefixLength = "::ffff:192.0.2.11", " /24.0" }},
		"one string": {edit: func(h *Host, n *Network) {
			h.DNS, n.DNS = []string{"2001:DB8:0::1, 192.0.2.2"}, []string{"2001:db8::1", "192.0.2.2"}
		}},
		"no dns_servers":     {edit: func(h *Host, n *Network) { h.DNS, n.DNS = []string{"192.0.2.9"}, nil }},
		"dhcp":               {edit: func(h *Host, n *Network) { n.Address, n.Gateway, h.PrefixLength = "dhcp", "192.0.2.9", "8" }},
		"a name":             {edit: func(h *Host, _ *Network) { h.Address = "id01.example.com" }, note: "address of id01 was not compared"},
		"no gateway":         {edit: func(h *Host, _ *Network) { h.Gateway = "" }, note: "gateway of id01 was not compared"},
		"the address":        {edit: func(h *Host, _ *Network) { h.Address = "192.0.2.1" }, mismatch: "address is 192.0.2.1 in the inventory (ansible_host), but 192.0.2.11"},
		"a mistyped address": {edit: func(h *Host, _ *Network) { h.Address = "192.0.2.311" }, mismatch: "192.0.2.311"},
		"the prefix length":  {edit: func(_ *Host, n *Network) { n.Address = "192.0.2.11/25" }, mismatch: "prefix length is 24"},
		"the gateway":        {edit: func(_ *Host, n *Network) { n.Gateway = "192.0.2.2" }, mismatch: "(network_gateway), but 192.0.2.2"},
		"the nameservers":    {edit: func(_ *Host, n *Network) { n.DNS = []string{"192.0.2.2"} }, mismatch: "defaults to the gateway"},
		"a secret":           {edit: func(_ *Host, n *Network) { n.Gateway, n.Sensitive = "192.0.2.2", true }, mismatch: "but (sensitive) for"},
	} {
		t.Run(name, func(t *testing.T) {
			h := Host{Name: "id01", VM: "id01", Address: "192.0.2.11", Gateway: "192.0.2.1"}
			n := Network{Address: "192.0.2.11/24", Gateway: "192.0.2.1", DNS: []string{"192.0.2.1"}}
			tc.edit(&h, &n)
			notes, err := CheckNetwork([]Host{h, {Name: "no entry", VM: "other"}}, map[string]Network{"id01": n})
			says(t, err, tc.mismatch)
			if text := strings.Join(notes, "\n"); (text == "") != (tc.note == "") || !strings.Contains(text, tc.note) {
				t.Errorf("noted %q, want %q", text, tc.note)
			}
		})
	}
}

func TestAllMismatchesComeTogether(t *testing.T) {
	e := entriesOf(`{a = {ipv4_address = "192.0.2.1/24"}, b = {ipv4_address = "192.0.2.2/24"}}`)
	_, err := CheckNetwork([]Host{{Name: "A", VM: "a", Address: "192.0.2.8"}, {Name: "B", VM: "b", Address: "192.0.2.9"}}, e.Networks())
	says(t, err, "(a.tfvars line 3).\nB: the address")
	if len(fault.All(err)) != 1 || !strings.HasSuffix(err.Error(), "\nMake the two agree.") {
		t.Errorf("got %v", err)
	}
}

func TestDuplicates(t *testing.T) {
	const a = `a = {server = "s", bridge = "vmbr0", ipv4_address = "192.0.2.5/24", vm_id = 100}`
	const sameAddress = `{server = "s", bridge = "vmbr0", ipv4_address = "192.0.2.5/25"}`
	create := guest("b", plan.Change{Action: plan.Create})
	update := func(before, after string) *review.Item {
		return guest("b", plan.Change{Action: plan.Update, Before: value(before), After: value(after)})
	}
	for name, tc := range map[string]struct {
		b                string
		change           *review.Item
		refusal, warning string
	}{
		"created":           {sameAddress, create, `(b.tfvars line 3)` + "\n" + `"a" and "b" have the address 192.0.2.5`, ""},
		"readdressed":       {sameAddress, update(`{ip = [{address = "192.0.2.6/24"}]}`, `{ip = [{address = "192.0.2.5/25"}]}`), "one address", ""},
		"taken off a VLAN":  {sameAddress, update(`{net = [{vlan_id = 5}]}`, `{net = [{vlan_id = 0}]}`), "one address", ""},
		"changed otherwise": {sameAddress, update(`{cores = 1, vlan_id = 0}`, `{cores = 2, vlan_id = null}`), "", "one address"},
		"another VM made":   {sameAddress, guest("c", plan.Change{Action: plan.Create}), "", "one address"},
		"one VMID":          {`{server = "s", vm_id = 100}`, create, "have the VMID 100", ""},
		"another VLAN":      {`{server = "s", bridge = "vmbr0", vlan_id = 7, ipv4_address = "192.0.2.5/24"}`, create, "", ""},
		"another bridge":    {`{server = "s", bridge = "vmbr1", ipv4_address = "192.0.2.5/24"}`, create, "", ""},
		"another server":    {`{server = "t", bridge = "vmbr0", ipv4_address = "192.0.2.5/24", vm_id = 100}`, create, "", ""},
		"two with dhcp":     {`{ipv4_address = "dhcp"}, c = {ipv4_address = "dhcp"}`, create, "", ""},
		"a secret":          {`{ipv4_address = "192.0.2.99/24"}, c = {ipv4_address = secret}`, create, "address (sensitive) on", ""},
	} {
		t.Run(name, func(t *testing.T) {
			v := entriesOf("{" + a + ", b = " + tc.b + "}").Duplicates(planOf(tc.change))
			says(t, v.Refusals.Err(), tc.refusal)
			says(t, v.Warnings.Err(), tc.warning)
		})
	}
}

func TestUndeclaredFields(t *testing.T) {
	e := entriesOf(`{a = {server = "s"}, b = {server = "t"}}`)
	p := planOf(guest("a", plan.Change{Action: plan.Update}), guest("b", plan.Change{Action: plan.Keep}))
	for key, refused := range map[[2]string]bool{{"vms", "a"}: true, {"vms", "b"}: false, {"servers", "s"}: true, {"servers", "t"}: false, {"other", "x"}: false} {
		v := e.Undeclared([]Field{{Variable: key[0], Path: cty.IndexStringPath(key[1]).GetAttr("memory"), Nearest: "memory_mb"}}, p)
		if (len(v.Refusals) == 1) != refused || (len(v.Warnings) == 1) == refused {
			t.Errorf("%v: %+v", key, v)
		}
		says(t, append(v.Refusals, v.Warnings...).Err(), `Did you mean "memory_mb"?`)
	}
}
