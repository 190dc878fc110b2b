package fleet

import (
	"testing"

	"fleet.vms/internal/tofu/addr"
)

func TestANameStaysText(t *testing.T) {
	for _, template := range []string{standard, `a.b["{name}"]`, `module.m["x"].a.b["vm-{name}.{name}"]`} {
		for _, name := range []string{"id01", "web.example.com", `a"].module.b["c`, "${var.x}", "%{if}", `back\slash`, "{name}", "näme"} {
			targets := must(NewTargets(template, []Host{{Name: name, VM: name}}))
			target := targets.List()[0]
			if again := must(addr.ParseTarget(target.String())); len(again.Module) > 1 || again.String() != target.String() {
				t.Errorf("%q in %s became %s", name, template, again)
			}
			instance := target.Instance()
			if target.IsModule() {
				instance.Resource = addr.Resource{Mode: addr.Managed, Type: "a", Name: "b"}
			}
			if got := targets.VM(instance); got != name {
				t.Errorf("%s belongs to %q, want %q", instance, got, name)
			}
		}
	}
}

func TestWhoseInstance(t *testing.T) {
	for _, tc := range []struct{ template, instance, want string }{
		{standard, `module.vm["km01"].a.b`, "km01"},
		{standard, `module.vm["km01"].module.disk[0].a.b["x"]`, "km01"},
		{standard, `module.other["km01"].a.b`, ""},
		{standard, `module.vm[0].a.b`, ""},
		{standard, `a.b["km01"]`, ""},
		{`a.b["{name}"]`, `module.m.a.b["km01"]`, ""},
		{`a.b["vm-{name}"]`, `a.b["ct-km01"]`, ""},
		{`a.b["vm-{name}"]`, `a.b["x"]`, ""},
		{`a.vm_{name}`, `a.vm_km01[1]`, "km01"},
		{`module.site.module.{name}`, `module.site["a"].module.km01.a.b`, "km01"},
	} {
		if got := must(NewTargets(tc.template, nil)).VM(must(addr.ParseInstance(tc.instance))); got != tc.want {
			t.Errorf("by %s, %s belongs to %q, want %q", tc.template, tc.instance, got, tc.want)
		}
	}
}

func TestRefusedTargets(t *testing.T) {
	for words, tc := range map[string]struct {
		template string
		hosts    []Host
	}{
		`"module.vm" is not an address with {name}`: {"module.vm", nil},
		`"module.vm[{name}]" is not an address`:     {"module.vm[{name}]", nil},
		`"ID01" and "id01" stand for the same VM`:   {standard, []Host{{Name: "ID01", VM: "id01"}, {Name: "id01", VM: "id01"}}},
		`"a.b", which does not fit`:                 {"module.{name}", []Host{{Name: "h", VM: "a.b"}}},
		`"", which does not fit`:                    {standard, []Host{{Name: "h"}}},
	} {
		_, err := NewTargets(tc.template, tc.hosts)
		says(t, err, words)
	}
}
