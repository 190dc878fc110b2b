package projectfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
