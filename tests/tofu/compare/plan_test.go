package compare

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/plain"
)

// change is what both sides say of one object in a plan.
type change struct {
	Address, Action string
	Before, After   any
}

func sorted(changes []change) []change {
	slices.SortStableFunc(changes, func(a, b change) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Action, b.Action))
	})
	return changes
}

func plannedChanges(result *report.Result) []change {
	var changes []change
	for _, c := range result.Changes {
		address, _, _ := strings.Cut(c.Address, " (deposed")
		changes = append(changes, change{address, c.Action, c.Before, c.After})
	}
	return sorted(changes)
}

// tofuPlan is tofu's plan as JSON, or its reason for having none.
type tofuPlan struct {
	refusal   string
	printed   string
	Resources []tofuResource        `json:"resource_changes"`
	Drift     []tofuResource        `json:"resource_drift"`
	Outputs   map[string]tofuChange `json:"output_changes"`
}

type tofuResource struct {
	Address  string     `json:"address"`
	Type     string     `json:"type"`
	Previous string     `json:"previous_address"`
	Change   tofuChange `json:"change"`
	Reason   string     `json:"action_reason"`
}

type tofuChange struct {
	Actions         []string `json:"actions"`
	Before          any      `json:"before"`
	After           any      `json:"after"`
	Unknown         any      `json:"after_unknown"`
	BeforeSensitive any      `json:"before_sensitive"`
	AfterSensitive  any      `json:"after_sensitive"`
	Importing       any      `json:"importing"`
}

func (w *world) planFile() string { return filepath.Join(w.home, "plan") }

var needsInit = regexp.MustCompile(`tofu\s+init|unavailable\s+provider`)

// init takes no -state, so it is shown a copy, for the providers that only the state still names.
func (w *world) init() exit {
	if state := w.storedState(); state != "" {
		must(w.t, os.WriteFile(filepath.Join(w.dir, "terraform.tfstate"), []byte(state), 0o600))
		defer w.do("rm", []string{"terraform.tfstate"})
	}
	return w.tofu("init", "-input=false")
}

func (w *world) tofuPlan(o options) tofuPlan {
	args := append([]string{"plan", "-input=false", "-state=" + w.state, "-out=" + w.planFile()}, o.tofu...)
	e := w.tofu(args...)
	// An init costs as much as a plan, so it is run only when tofu asks for one.
	if needsInit.MatchString(e.stderr) {
		if e = w.init(); e.code == 0 {
			e = w.tofu(args...)
		}
	}
	if e.code != 0 {
		return tofuPlan{refusal: cmp.Or(e.stderr, "tofu gave no reason")}
	}
	plan := tofuPlan{printed: e.stdout}
	must(w.t, json.Unmarshal([]byte(w.mustTofu("show", "-json", w.planFile())), &plan))
	return plan
}

// verdict is the word for this plan in a scenario.
func (p tofuPlan) verdict() string {
	if p.refusal != "" {
		return "refuse"
	}
	for _, output := range p.Outputs {
		if output.Actions[0] != "no-op" {
			return "apply"
		}
	}
	if len(p.changes()) > 0 {
		return "apply"
	}
	return "same"
}

// action is our word for what tofu plans; "" if it plans nothing.
func (r tofuResource) action() string {
	switch actions := r.Change.Actions; {
	case actions[0] == "open" || r.Reason == "read_because_check_nested":
		return "" // Every plan has these, and they change nothing.
	case len(actions) == 2:
		return "replace"
	case actions[0] != "no-op":
		return actions[0]
	case r.Change.Importing != nil:
		return "import"
	case r.Previous != "":
		return "move"
	}
	return ""
}

func (p tofuPlan) changes() []change {
	var changes []change
	for _, r := range p.Resources {
		if c := r.Change; r.action() != "" {
			// What is sensitive on either side of a change is hidden on both.
			hide := func(v any) any { return overlay(overlay(v, c.BeforeSensitive, hidden), c.AfterSensitive, hidden) }
			after := overlay(c.After, c.Unknown, func(any) any { return plain.Unknown })
			changes = append(changes, change{r.Address, r.action(), hide(c.Before), hide(after)})
		}
	}
	return sorted(changes)
}

func hidden(v any) any {
	if v == nil || v == plain.Unknown {
		return v
	}
	return plain.Sensitive
}

// overlay returns v with each part replaced for which mask, a value of the same shape, is true.
func overlay(v, mask any, replace func(any) any) any {
	if mask == true {
		return replace(v)
	}
	switch v := v.(type) {
	case object:
		v = maps.Clone(v)
		inner, _ := mask.(object)
		for key := range inner {
			if element := overlay(v[key], inner[key], replace); element != nil {
				v[key] = element
			}
		}
		return v
	case []any:
		v = slices.Clone(v)
		inner, _ := mask.([]any)
		for i := range min(len(v), len(inner)) {
			v[i] = overlay(v[i], inner[i], replace)
		}
		return v
	}
	return v
}

func (p tofuPlan) secrets() []any {
	var found []any
	keep := func(v any) any {
		found = append(found, v)
		return v
	}
	for _, r := range p.Resources {
		overlay(r.Change.Before, r.Change.BeforeSensitive, keep)
		overlay(r.Change.After, r.Change.AfterSensitive, keep)
	}
	return found
}

// mapStrings changes each string in JSON data, in place.
func mapStrings(v any, f func(string) string) any {
	switch v := v.(type) {
	case string:
		return f(v)
	case object:
		for key := range v {
			v[key] = mapStrings(v[key], f)
		}
	case []any:
		for i := range v {
			v[i] = mapStrings(v[i], f)
		}
	}
	return v
}

func leaves(v any) []string {
	var found []string
	mapStrings(v, func(s string) string {
		found = append(found, s)
		return s
	})
	return found
}

// hideCopies masks a secret wherever it turns up without its mark, as we do and tofu does not.
func hideCopies(v any, secrets []string) any {
	return mapStrings(v, func(s string) string {
		copies := func(secret string) bool {
			return s == secret && s != "" || len(secret) > 3 && strings.Contains(s, secret)
		}
		if strings.Contains(s, plain.Sensitive) || slices.ContainsFunc(secrets, copies) {
			return plain.Sensitive
		}
		return s
	})
}

// consents allows just what tofu's own plan destroys, forgets or makes anew.
func (p tofuPlan) consents() []string {
	var flags []string
	for _, r := range p.Resources {
		word := map[string]string{"delete": "destroy", "replace": "replace", "forget": "forget"}[r.action()]
		vanished := slices.ContainsFunc(p.Drift, func(d tofuResource) bool { return d.Address == r.Address && d.action() == "delete" })
		if vanished && r.action() == "create" && strings.HasPrefix(r.Type, "proxmox_") {
			word = "recreate"
		}
		if word != "" {
			flags = append(flags, "--allow", r.Address+":"+word)
		}
	}
	return flags
}
