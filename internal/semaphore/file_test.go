package semaphore

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	files "fleet.vms/collection/semaphore"
)

var version1 = &File{
	Version: "1", URL: "https://semaphore.example.com", Project: "Fleet", Prefix: "prod", SemaphoreVM: Names{"sem01"},
	Repository:  Repository{URL: "git@git.example.com:fleet/playbooks.git", Branch: "stable", SSHKeyEnv: "FLEET_GIT_KEY"},
	PlaybookDir: "playbooks",
	Inventory: Inventory{Path: "prod/hosts.yml", Repository: &Repository{
		URL: "https://git.example.com/fleet/inventory.git", Branch: "main", Login: "semaphore", PasswordEnv: "FLEET_GIT_TOKEN",
	}},
	Variables:   map[string]any{"vms_repo_url": "https://git.example.com/fleet/opentofu.git", "vms_max_down": 2},
	Environment: map[string]string{"NO_PROXY": ".example.com"},
	Secrets:     Names{"TF_ENCRYPTION", "PG_CONN_STR"},
	Drift:       Drift{Target: Names{"web", "db01"}, Schedule: "0 6 * * *"},
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	return Load(write(t, filepath.Join(t.TempDir(), FileName), text))
}

func TestVersion1AsPeopleSaveIt(t *testing.T) {
	text := read(t, "testdata/version-1.yml")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	for name, variant := range map[string]string{
		"as it is":         text,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"a closing ---":    text + "---\n",
		"a quoted version": strings.Replace(text, "version: 1", `version: "1"`, 1),
		"the API's URL":    strings.Replace(text, "semaphore.example.com", "semaphore.example.com/api/", 1),
		"a list as text":   strings.Replace(text, "[web, db01]", "web, db01", 1),
	} {
		got, err := load(t, variant)
		if diff := cmp.Diff(version1, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAVersionThatLooksLikeANumberStaysAsTyped(t *testing.T) {
	for _, version := range []string{"1.0", "1.10", "2026-01-05", "0123456", "1234e56"} {
		f, err := load(t, strings.Replace(read(t, "testdata/version-1.yml"), "vms_max_down: 2", "vms_repo_version: "+version, 1))
		if err != nil || f.Variables["vms_repo_version"] != version {
			t.Errorf("%s: got %+v, %v", version, f, err)
		}
	}
}

func TestFaultsInTheFile(t *testing.T) {
	text := read(t, "testdata/version-1.yml")
	for _, tc := range []struct{ old, new, want string }{
		{"version: 1", "version: 2\nlater: true", "line 3)\nversion must be 1"},
		{"  branch:", "  brunch:", "line 10)\nThere is no key repository.brunch. Did you mean \"branch\"?"},
		{"project: Fleet", "project: Fleet\nproject: Other", `"project" already defined`},
		{"project: Fleet", "project: [a]", "project must be one value"},
		{"  branch:", "\tbranch:", "Invalid YAML"},
		{"project: Fleet", "project:\u00a0Fleet", "no-break space"},
		{"---", "```yaml", "Markdown"},
		{text, "", "the file is empty"},
		{"prefix: prod", "---\nprefix: prod", "more than one document"},
		{"semaphore_vm: sem01", "semaphore_vm:", "semaphore_vm must name"},
		{"https://semaphore", "semaphore", "url must be Semaphore's address"},
		{"https://git.example.com/fleet/inv", "https://hunter2@git.example.com/inv", "must hold no login or password"},
		{"https://git.example.com/fleet/open", "https://me:hunter2@git.example.com/open", "List FLEET_VMS_GIT_TOKEN under secrets"},
		{"FLEET_GIT_TOKEN", "hunter2!", "not its value"},
		{`key: ""`, "key: deploy", "only one of"},
		{"prod/hosts.yml", "../hosts.yml", "inventory.path must be a path within the repo"},
		{"NO_PROXY: .example.com", "TF_VAR_server_api_tokens: hunter2", "is a secret"},
		{"- PG_CONN_STR", "- PG_CONN_STR=hunter2", "not their values"},
		{"vms_max_down: 2", "vms_allow: id01:destroy", "is set for each run"},
		{"vms_max_down: 2", "vms_keep_disks: []", "would override the answer"},
		{"vms_max_down: 2", "vms_backend: local", "scratch folder"},
		{"vms_max_down: 2", "vms_backend: http", "journal in Semaphore's scratch folder"},
		{"vms_max_down: 2", "vms_backend_config: {username: u, password: hunter2}", "must hold no secret"},
		{"vms_max_down: 2", "vms_backend_config: [backend.hcl, secret_key=hunter2]", "must hold no secret"},
		{"vms_max_down: 2", "vms_backend_config: {headers: {Private-Token: hunter2}}", "must hold no secret"},
		{"[web, db01]", "[]", "drift.target must name"},
		{"0 6 * * *", "daily", "five fields"},
	} {
		_, err := load(t, strings.Replace(text, tc.old, tc.new, 1))
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with %q: got %v, want %q", tc.new, err, tc.want)
		}
	}
}

func TestEveryBlankIsNamed(t *testing.T) {
	_, err := load(t, files.Project)
	for _, key := range []string{"url", "semaphore_vm", "repository.url", "inventory.path"} {
		if err == nil || !strings.Contains(err.Error(), "\n"+key+" must") {
			t.Errorf("%s is not named in %v", key, err)
		}
	}
}
