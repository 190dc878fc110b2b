package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/report"
)

const ours = "plugin: fleet.vms.fleet\n"

// inProject moves into a new folder whose fleet-vms.yml has this text.
func inProject(t *testing.T, text string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	dir, err := os.Getwd()
	if err == nil {
		err = os.WriteFile("fleet-vms.yml", []byte(text), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestTheProjectFileRanksBelowFlagsAndVariables(t *testing.T) {
	dir := inProject(t, ours+`config_dir: opentofu
var_file: none
env: "{{ lookup('env', 'STAGE') }}"
max_down: 3
restart: defer
lock_timeout: 90
enforce: no
require_approval: yes
last: [a, b]
groups: {web: "{{ true }}"}
`)
	t.Setenv("FLEET_VMS_ENV", "test")
	t.Setenv("FLEET_VMS_RESTART", "allow")
	got := typeLine(t, "plan a --max-down 1 --last c", report.Result{})
	r := got.request
	if r == nil {
		t.Fatal(got.stderr)
	}
	if r.ConfigDir != filepath.Join(dir, "opentofu") || r.VarFile != "none" || r.LockTimeout != 90*time.Second ||
		!r.WarnOnly || !r.RequireApproval {
		t.Errorf("the file's settings are not all there: %+v", r)
	}
	if r.Env != "test" || r.Restart != "allow" || r.MaxDown != 1 || strings.Join(r.Last, ",") != "c" {
		t.Errorf("the file outranks a flag or a variable: %+v", r)
	}
	r = typeLine(t, "plan a --starter --inventory-dir i", report.Result{}).request
	if r.ConfigDir != "" || r.VarFile != "" || r.InventoryDir != "i" || r.MaxDown != 3 {
		t.Errorf("with another source and other tfvars: %+v", r)
	}
	if r = typeLine(t, "plan a --project-file none", report.Result{}).request; r.ConfigDir != "" || r.MaxDown != 1 {
		t.Errorf("with none: %+v", r)
	}
	t.Chdir(t.TempDir())
	t.Setenv("FLEET_VMS_PROJECT_FILE", filepath.Join(dir, "fleet-vms.yml"))
	if r = typeLine(t, "plan a", report.Result{}).request; r.ConfigDir != filepath.Join(dir, "opentofu") || r.InventoryDir != dir {
		t.Errorf("from another folder: %+v", r)
	}
}

func TestAPlaybookOfTheSameNameIsNoProjectFile(t *testing.T) {
	inProject(t, "- hosts: all\n  roles: [fleet.vms.vms]\n")
	if got := typeLine(t, "plan a --starter", report.Result{}); got.request == nil || got.request.ProjectFile != "" {
		t.Errorf("a command that names its configuration did not run by itself: %s", got.stderr)
	}
	for _, line := range []string{"plan a", "plan a --starter --project-file fleet-vms.yml"} {
		if got := typeLine(t, line, report.Result{}); got.code != 1 || !strings.Contains(got.stderr, "Not a project file") {
			t.Errorf("%s: exit %d, %s", line, got.code, got.stderr)
		}
	}
}

func TestAFaultyProjectFileRunsNothing(t *testing.T) {
	bomb := "variables:\n  a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := byte('1'); i <= '9'; i++ {
		bomb += "  a" + string(i) + ": &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 9) + "]\n"
	}
	for name, c := range map[string]struct{ text, want string }{
		"consent":          {"allow: web1:destroy", "line 2)\nIn the project file, allow would hold for every run."},
		"a state":          {"state: absent", "-e vms_state=... or --state"},
		"a digest":         {"approve: x", "would hold for every run"},
		"the prefix":       {"vms_config_dir: a", "Write it as config_dir."},
		"a flag's name":    {"max-down: 2", "Write it as max_down."},
		"misspelt":         {"\nconfg_dir: a", `line 3)` + "\n" + `There is no option "confg_dir". Did you mean "config_dir"?`},
		"a wrong choice":   {"restart: later", "restart must be one of"},
		"a fraction":       {"repo_version: 1.10", "put it in quotes"},
		"octal":            {"variables: {mode: 0644}", "Put it in quotes."},
		"a template":       {`variables: {a: ["{{ hunter2 }}"]}`, "only Ansible fills those in"},
		"a vault":          {"repo_url: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  6162", "only Ansible opens a vault"},
		"a key twice":      {"env: a\nenv: b", `line 3: mapping key "env" already defined at line 2`},
		"a tab":            {"last:\n\t- hunter2", "Line 3 is indented with a tab"},
		"a no-break space": {"env:\u00a0a\nlast: b", "Line 2 has a no-break space"},
		"a fence":          {"```", "Markdown fence in line 2"},
		"two documents":    {"---\nenv: a", "a second document"},
		"endless aliases":  {bomb, "excessive aliasing"},
		"too large":        {strings.Repeat("# x\n", 1<<19), "more than 1 MB"},
	} {
		t.Run(name, func(t *testing.T) {
			inProject(t, ours+c.text+"\n")
			got := typeLine(t, "apply web1", report.Result{})
			if got.request != nil || got.code != 1 || !strings.Contains(got.stderr, c.want) ||
				!strings.Contains(got.stderr, "fleet-vms.yml") || strings.Contains(got.stderr, "hunter2") {
				t.Errorf("exit %d, want %q:\n%s", got.code, c.want, got.stderr)
			}
		})
	}
}
