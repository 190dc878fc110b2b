package addr

import "testing"

func TestTargetsMatchByStepsNotByText(t *testing.T) {
	for _, tc := range []struct {
		target, instance string
		want             bool
	}{
		{`module.vm["a"]`, `module.vm["a"].t.n`, true},
		{`module.vm["a"]`, `module.vm["ab"].t.n`, false},
		{`module.vm`, `module.vm["a"].module.inner.data.t.n[3]`, true},
		{`module.vm`, `module.vms.t.n`, false},
		{`module.vm[0]`, `module.vm["0"].t.n`, false},
		{`t.n`, `t.n["x"]`, true},
		{`t.n`, `data.t.n`, false},
		{`t.n`, `module.m.t.n`, false},
		{`t.n[1]`, `t.n[10]`, false},
	} {
		target, err := ParseTarget(tc.target)
		instance, instanceErr := ParseInstance(tc.instance)
		if err != nil || instanceErr != nil || target.Contains(instance) != tc.want {
			t.Errorf("%s contains %s: want %v (errors: %v, %v)", tc.target, tc.instance, tc.want, err, instanceErr)
		}
	}
}

func TestBadAddressesAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "t", "module", "t[0].n", "t.n[0][1]", "t.n[1.5]", "t.n[-1]", "t.n.attr", `module.vm[a]`, "t.n[*]",
		"t.n[1e400]",
	} {
		if got, err := ParseTarget(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
	for _, text := range []string{"", "a/b/c/d", "../x", "a/../b", "a//b", `a\b`} {
		if got, err := ParseProvider(text); err == nil {
			t.Errorf("the source %q was read as %s", text, got)
		}
	}
}

func TestAKeyStaysText(t *testing.T) {
	for _, key := range []string{`a"]`, `${x}`, `%{ if }`, `back\slash`, "new\nline", "ünï", ""} {
		want := Instance{Module: Module{{"vm", StringKey(key)}}, Resource: Resource{Managed, "t", "n"}}
		if got, err := ParseInstance(want.String()); err != nil || !got.Equal(want) {
			t.Errorf("%s came back as %s, %v", want, got, err)
		}
	}
}

func FuzzAddressesPrintAsTheyParse(f *testing.F) {
	for _, seed := range []string{
		`module.vm["a"].t.n`, `data.t.n[0]`, `module.a.module.b["$${x}"]`, `t.n["\u00e9"]`, `module.module.module`,
		`data.data.data`,
		`provider["registry.opentofu.org/bpg/proxmox"].server["pve"]`, `module.m.provider["hashicorp/local"]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := ParseTarget(text); err == nil && len(target.String()) <= maxLength {
			if again, err := ParseTarget(target.String()); err != nil || !again.Instance().Equal(target.Instance()) {
				t.Errorf("%q printed as %s and came back as %s, %v", text, target, again, err)
			}
		}
		if p, err := ParseProviderConfig(text); err == nil && len(p.String()) <= maxLength {
			if again, err := ParseProviderConfig(p.String()); err != nil || again != p {
				t.Errorf("%q printed as %s and came back as %s, %v", text, p, again, err)
			}
		}
	})
}
