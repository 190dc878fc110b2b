package handover

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"fleet.vms/tests/kit/testkit"
)

type repository struct {
	*git.Repository
	t *testing.T
}

// publish makes the fleet's configuration a git repository, and has later runs clone it.
func publish(t *testing.T, f *testkit.Fleet) repository {
	t.Helper()
	r, err := git.PlainInitWithOptions(f.ConfigDir, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}})
	must(t, err)
	delete(f.Env, "FLEET_VMS_CONFIG_DIR")
	f.Env["FLEET_VMS_REPO_URL"] = "file://" + f.ConfigDir
	repo := repository{r, t}
	repo.commit()
	return repo
}

func (r repository) commit() plumbing.Hash {
	r.t.Helper()
	tree, err := r.Worktree()
	must(r.t, err)
	must(r.t, tree.AddGlob("."))
	hash, err := tree.Commit("Change the fleet", &git.CommitOptions{Author: &object.Signature{Name: "Test", Email: "test@example.com"}})
	must(r.t, err)
	return hash
}

func TestCloningWithNoGitOnThePath(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("id01", values{"tags": []string{"private-tag"}})
	repo := publish(t, f)
	head, err := repo.Head()
	must(t, err)
	first := head.Hash()
	_, err = repo.CreateTag("v1", first, nil)
	must(t, err)
	checkout := filepath.Join(f.Dir, "checkout")
	f.Env["FLEET_VMS_LOCAL_CHECKOUT"] = checkout
	if o := f.Apply("id01").OK(); o.Commit != first.String() {
		t.Errorf("commit = %s, want %s", o.Commit, first)
	}

	f.WriteFile("config/modules/vm/override.tf", `resource "proxmox_virtual_environment_vm" "this" { description = "second" }`)
	second := repo.commit()
	for version, want := range map[string]plumbing.Hash{"main": second, "v1": first, first.String(): first} {
		if o := f.Plan("id01", "--repo-version", version).OK(); o.Commit != want.String() || o.Changed != (want == second) {
			t.Errorf("want the commit %s from %v", want, o)
		}
	}

	kept := files(checkout)
	if len(kept) == 0 {
		t.Error("the clone was not kept")
	}
	for path, content := range kept {
		if strings.Contains(content, "private-tag") || strings.Contains(path, "tfstate") {
			t.Errorf("%s holds private values", path)
		}
	}
}

// Each source gives every variable down to its own, so each variable shows that its source beat all before it.
func TestVariablesRankAsInTofu(t *testing.T) {
	t.Parallel()
	sources := []string{"default", "environment", "terraform.tfvars", "terraform.tfvars.json", "a.auto.tfvars", "private", "z.auto.tfvars.json", "request"}
	name := func(i int) string { return "v" + string(rune('a'+i)) }
	f := newFleet(t, "file", nil)
	var declarations, references []string
	flags := []string{"-var", name(len(sources)-1) + "=request"}
	for i, source := range sources {
		declarations = append(declarations, `variable "`+name(i)+`" { default = "default" }`)
		references = append(references, "var."+name(i))
		given, text := values{}, ""
		for j := i; j < len(sources); j++ {
			given[name(j)] = source
			text += name(j) + ` = "` + source + "\"\n"
		}
		switch {
		case source == "environment":
			for variable := range given {
				f.Env["TF_VAR_"+variable] = source
			}
		case source == "private":
			f.Vars = given
		case strings.HasSuffix(source, ".json"):
			encoded, err := json.Marshal(given)
			must(t, err)
			f.WriteFile("config/envs/prod/"+source, string(encoded))
		case strings.HasSuffix(source, ".tfvars"):
			f.WriteFile("config/envs/prod/"+source, text)
		}
	}
	f.WriteFile("config/envs/prod/ranks.tf", strings.Join(declarations, "\n")+
		"\noutput \"ranks\" { value = join(\" \", ["+strings.Join(references, ", ")+"]) }\n")
	before := files(f.ConfigDir)

	f.AddVM("id01")
	o := f.Module(values{"hosts": "id01", "variables": values{name(len(sources) - 1): "request"}}).OK()
	want := strings.Join(sources, " ")
	if o.Outputs["ranks"] != want {
		t.Errorf("the winners are %q, want %q", o.Outputs["ranks"], want)
	}
	if after := files(f.ConfigDir); len(after) != len(before) {
		t.Errorf("the configuration had %d files, and now has %d", len(before), len(after))
	}
	wantIn(t, f.Tofu(testkit.TofuVersions[0]).Apply(flags...).Stdout, `ranks = "`+want+`"`)
}

func TestTheTfvarsAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	f := running(t, "id01")
	native := f.TFVars()
	asJSON, err := json.MarshalIndent(values{"servers": f.Servers, "vms": f.VMs}, "", "  ")
	must(t, err)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for file, text := range map[string]string{
		"windows.tfvars":      windows(native),
		"unended.tfvars":      strings.TrimSpace(native),
		"plain.tfvars.json":   string(asJSON),
		"windows.tfvars.json": windows(string(asJSON)),
	} {
		if o := f.Apply("id01", "--var-file", f.WriteFile(file, text)).Unchanged(); o.VMs["id01"]["ipv4_address"] != "192.0.2.11" {
			t.Errorf("%s gave %v", file, o.VMs)
		}
	}
}

func TestAMissingTfvars(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("id01")
	f.Apply("id01", "--var-file=none.tfvars").Refused("none.tfvars")

	delete(f.Env, "FLEET_VMS_VAR_FILE")
	f.Apply("id01", "--inventory-dir", f.Home).Refused("Variable file not found", "opentofu/prod.tfvars")
	if _, err := os.Stat(f.StateFile); err == nil || f.Sim.Requests() > 0 {
		t.Errorf("a run with no tfvars made a state or %d requests", f.Sim.Requests())
	}
	f.Apply("id01", "--inventory-dir", filepath.Join(f.Dir, "private")).OK().Change("id01")
}

func TestTheProviderIsHeldToTheLockFile(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("id01")
	f.Tofu(testkit.TofuVersions[0]).Run("init").OK()
	lock, err := os.ReadFile(filepath.Join(f.Dir, "tofu-"+testkit.TofuVersions[0], "envs", "prod", ".terraform.lock.hcl"))
	must(t, err)
	f.WriteFile("config/envs/prod/.terraform.lock.hcl", string(lock))
	f.Plan("id01").OK().Change("id01")

	before, after, _ := strings.Cut(string(lock), `"h1:`)
	f.WriteFile("config/envs/prod/.terraform.lock.hcl", before+`"h1:AAAA`+after[4:])
	f.Sim.Reset()
	f.Apply("id01").Refused("bpg/proxmox", "lock")
	if n := f.Sim.Requests(); n > 0 {
		t.Errorf("a provider that does not match made %d requests", n)
	}
}
