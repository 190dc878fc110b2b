package fleet

import (
	"slices"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plan"
)

func entriesOf(source string) Entries {
	return ReadEntries(value(source), true, func(vm string) fault.Place { return fault.Place{File: vm + ".tfvars", Line: 3} })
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
	if a, b := e["a"], e["b"]; a.Server != "" || len(a.DNS) != 1 || a.Described || !b.Described || b.Address != "192.0.2.99/24" {
		t.Errorf("read %+v", e)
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
