package projectfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
)

func TestRulesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	want := []rules.Rule{{Condition: `name != "a"`, Message: "Ask {{ us }} 😀"}}
	for _, text := range []string{
		`{condition: name != "a", message: 'Ask {{ us }} 😀'}`,
		`[{"condition": "name != \"a\"", "message": "Ask {{ us }} \ud83d\ude00"}]`,
		"\ufeff- condition: >\r\n    name !=\r\n    \"a\"\r\n  message: !unsafe Ask {{ us }} 😀\r\n",
	} {
		got, err := ParseRules(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
	for text, words := range map[string]string{
		`impact != "restart"`:                     "a list of mappings",
		`[null]`:                                  "a list of mappings",
		`{condition: a, mesage: b}`:               `the key "mesage"`,
		`{condition: [a], message: b}`:            "put it in single quotes",
		"condition: ! guest\nmessage: b":          "reads as a tag",
		"condition: !guest\nmessage: b":           "reads as a tag",
		"condition: a\nmessage: b\ncondition: c":  "each key once",
		"{condition: a}\n---\n{condition: b}":     "must be YAML or JSON",
		`{condition: "a" != name, message: "no"}`: "must be YAML or JSON",
	} {
		if _, err := ParseRules(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: want %q, got %v", text, words, err)
		}
	}
}

func TestWhatAnsiblesParserDropsOfARuleIsRefused(t *testing.T) {
	t.Parallel()
	for text, words := range map[string]string{
		"rules:\n- condition: ! guest\n  message: b\n":               "a ! in line 2",
		"rules:\n- condition: a\n  message: b\n  condition: guest\n": "each key once",
		"rules:\n- {condition: guest, message: b}\nrules:\n":         "written twice",
	} {
		path := filepath.Join(t.TempDir(), Names[0])
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		file := &File{Path: path, Settings: map[string]any{"rules": nil}}
		err := file.Apply(new(request.Request), func(request.Option) bool { return true })
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: want %q, got %v", text, words, err)
		}
	}
}
