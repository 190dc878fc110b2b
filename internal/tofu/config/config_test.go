package config

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"fleet.vms/internal/tofu/addr"
)

// load reads main.tf, given first, and the files that follow it in txtar form.
func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte("-- main.tf --\n"+text)), dir); err != nil {
		t.Fatal(err)
	}
	return Load(dir, "root", "default", nil, nil)
}

func TestFaultsNameTheirCauseAndPlace(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"misspelt variable": {
			"variable \"cores\" {}\nlocals { a = var.core }",
			"(root/main.tf line 2)\nThere is no variable \"core\". Did you mean \"cores\"?",
		},
		"cycle": {"locals {\n a = local.b\n b = local.a\n}", "local.a, local.b, local.a"},
		"cycle through a module": {
			"module \"m\" {\n source = \"./m\"\n x = module.m.y\n}\n-- m/m.tf --\nvariable \"x\" {}\noutput \"y\" { " +
				"value = var.x }", "Cycle",
		},
		"module calls itself":   {`module "m" { source = "./" }`, "Module calls itself (root/main.tf line 1)"},
		"each without for_each": {`resource "t_a" "n" { x = each.key }`, "each has no meaning here"},
		"iterator out of its block": {
			"resource \"t_a\" \"n\" {\n dynamic \"d\" {\n for_each = d.value\n content {}\n}\n}",
			"undeclared resource (root/main.tf line 3)",
		},
		"duplicate": {
			"locals { a = 1 }\n-- z.tf --\nlocals { a = 2 }", "already declared at root/main.tf line 1",
		},
		"override of nothing": {
			"\n-- a_override.tf --\nvariable \"x\" {}", "Nothing to override (root/a_override.tf line 1)",
		},
		"provider never passed": {
			`resource "t_a" "n" { provider = t.other }`, "t.other, which is neither declared nor passed in",
		},
		"provider without a key": {
			"provider \"t\" {\n alias = \"s\"\n for_each = {}\n}\nresource \"t_a\" \"n\" { provider = t.s }",
			"needs a key",
		},
		"version too new":      {"language {\ncompatible_with { opentofu = \">= 2\" }\n}", "OpenTofu version"},
		"bare carriage return": {"\n# note\rlocals { a = 1 }", "bare carriage return (root/main.tf line 2)"},
		"merge conflict":       {"<<<<<<< ours\n", "merge conflict"},
		"nested too deeply":    {"locals { a = " + strings.Repeat("[", 100_000), "nested too deeply"},
		"source from a resource": {
			"resource \"t_a\" \"n\" {}\nmodule \"m\" { source = t_a.n.id }",
			"only variables, locals, path and the workspace",
		},
		"source in a cycle": {"locals { a = local.a }\nmodule \"m\" { source = local.a }", "local.a needs itself"},
		"sensitive source":  {`module "m" { source = sensitive("./m") }`, "neither sensitive"},
		"misspelt output": {
			"module \"m\" { source = \"./m\" }\nlocals { a = module.m.idd }\n" +
				"-- m/m.tf --\noutput \"id\" { value = 1 }", `Did you mean "id"?`,
		},
		"missing condition": {"variable \"x\" {\n validation {}\n}", "Missing required argument"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := load(t, tc.text+"\n"); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}

func TestAFileBeyondTheLimitIsRefused(t *testing.T) {
	path := t.TempDir() + "/big.tfvars"
	if err := os.WriteFile(path, make([]byte, MaxFileSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path, "big.tfvars"); err == nil || !strings.Contains(err.Error(), "too large (big.tfvars)") {
		t.Errorf("got %v", err)
	}
}

func TestDependenciesFollowOverridesJSONAndModules(t *testing.T) {
	c, err := load(t, `
resource "t_a" "overridden" {}
resource "t_a" "json" {}
resource "t_a" "hidden" {}
module "m" {
  source = "./m"
  x      = t_a.overridden.id
}
-- override.tf --
module "m" { x = t_a.user.id }
-- user.tf --
resource "t_a" "user" { x = t_a.hidden.id }
-- user.tofu --
resource "t_a" "user" { x = t_a.dynamic.id }
-- more.tf.json --
{"resource": {"t_a": {"dynamic": {"dynamic": {"disk":
  {"for_each": "${t_a.json.list}", "iterator": "d", "content": {"size": "${d.value}"}}}}}}}
-- m/main.tf --
variable "x" {}
resource "t_a" "inner" {
  x = var.x
  lifecycle { create_before_destroy = true }
}
`)
	if err != nil {
		t.Fatal(err)
	}
	at := func(address string) *Resource {
		i, _ := addr.ParseInstance(address)
		return c.Resource(i)
	}
	if got, want := at("module.m.t_a.inner").Dependencies, []string{
		"t_a.dynamic", "t_a.json", "t_a.user",
	}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !at("t_a.json").CreateFirst || at("t_a.overridden").CreateFirst {
		t.Error("create_before_destroy must spread to the dependencies, and to them alone")
	}
}
