package ansible_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gopkg.in/yaml.v3"

	"fleet.vms/internal/ansible"
	"fleet.vms/tests/kit/testkit"
)

type optionDocs map[string]struct {
	Description []string
	Type        string
	Default     any
	Choices     []string
}

type pluginDocs struct {
	Doc         struct{ Options optionDocs }
	EntryPoints struct{ Main struct{ Options optionDocs } } `json:"entry_points"`
}

// accepted returns the options that the binary takes from a caller, as it lists them to one who slips.
func accepted(t *testing.T, caller string) []string {
	t.Helper()
	var out bytes.Buffer
	ansible.PluginMain(t.Context(), ansible.Engine{}, strings.NewReader(`{"caller":"`+caller+`","options":{"?":1}}`), &out, &out)
	list := regexp.MustCompile(`The options are: ([^.]*)\.`).FindStringSubmatch(out.String())
	if list == nil {
		t.Fatalf("no list of options in %s", &out)
	}
	return strings.Split(list[1], ", ")
}

// docs returns what ansible-doc knows of every plugin that has a file in folder.
func (s *site) docs(kind, folder string) (docs map[string]pluginDocs) {
	s.t.Helper()
	files, err := os.ReadDir(filepath.Join(testkit.Root(), folder))
	must(s.t, err)
	args := []string{"--type", kind}
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), "_") {
			args = append(args, "fleet.vms."+strings.TrimSuffix(file.Name(), ".py"))
		}
	}
	s.logOf(s.StartProgram(s.tool("ansible-doc"), args...)).has("AUTHOR").lacks("ERROR")
	answer := s.StartProgram(s.tool("ansible-doc"), append(args, "--json")...).Wait().OK().Stdout
	// Ansible's own fragments give a description as one string, which is of no interest here.
	answer = regexp.MustCompile(`"description": ("(?:[^"\\]|\\.)*")`).ReplaceAllString(answer, `"description": [$1]`)
	must(s.t, json.Unmarshal([]byte(answer), &docs))
	if len(docs) != len(args)-2 {
		s.t.Fatalf("want docs for %v, got %s", args[2:], answer)
	}
	return docs
}

func TestDocumentedOptionsAreTheAcceptedOnes(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		modules := s.docs("module", "plugins/action")
		inventory := s.docs("inventory", "plugins/inventory")["fleet.vms.fleet"].Doc.Options
		for _, name := range []string{"plugin", "strict", "compose", "groups", "keyed_groups", "use_extra_vars", "leading_separator"} {
			delete(inventory, name)
		}
		documented := map[string]optionDocs{"inventory": inventory}
		for name, module := range modules {
			if name != "fleet.vms.vms_role" && name != "fleet.vms.vms_address" {
				documented[strings.TrimPrefix(name, "fleet.vms.")] = module.Doc.Options
			}
		}
		for caller, options := range documented {
			if diff := cmp.Diff(accepted(t, caller), slices.Sorted(maps.Keys(options))); diff != "" {
				t.Errorf("%s (-accepted +documented):\n%s", caller, diff)
			}
		}

		role := s.docs("role", "roles")["fleet.vms.vms"].EntryPoints.Main.Options
		sameAsModule(t, role, documented["vms"])
		sameAsDefaultsAndManual(t, role)
	})
}

func sameAsModule(t *testing.T, role, module optionDocs) {
	t.Helper()
	want := optionDocs{}
	for name, option := range module {
		for i, line := range option.Description {
			option.Description[i] = strings.ReplaceAll(line, "O(", "O(vms_")
		}
		want["vms_"+name] = option
	}
	delete(want, "vms_hosts")
	if diff := cmp.Diff(want, role); diff != "" {
		t.Errorf("(-module +role):\n%s", diff)
	}
}

func sameAsDefaultsAndManual(t *testing.T, role optionDocs) {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(testkit.Root(), "docs/role.md"))
	must(t, err)
	data, err := os.ReadFile(filepath.Join(testkit.Root(), "roles/vms/defaults/main.yml"))
	must(t, err)
	var defaults map[string]any
	must(t, yaml.Unmarshal(data, &defaults))
	for name, option := range role {
		documented, _ := json.Marshal(option.Default)
		actual, _ := json.Marshal(defaults[name])
		if empty := option.Default == nil && slices.Contains([]string{"[]", "{}"}, string(actual)); !empty && !bytes.Equal(documented, actual) {
			t.Errorf("%s is documented to default to %s, but defaults to %s", name, documented, actual)
		}
		if !bytes.Contains(manual, []byte("`"+name+"`")) {
			t.Errorf("docs/role.md lacks %s", name)
		}
	}
}
