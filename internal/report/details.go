package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// details returns every difference of an item, and never nil. What is in no plan comes first.
func details(it *review.Item) []Detail {
	all := []Detail{}
	for _, r := range it.Reasons {
		if !r.Planned {
			all = append(all, unplanned(it, r))
		}
	}
	if it.MovedFrom != nil {
		all = append(all, Detail{
			Attribute: "address", Before: it.MovedFrom.String(), After: it.Addr.String(),
			Impact: review.ImpactNone, Source: review.Edit,
		})
	}
	for _, d := range it.Differences {
		one := Detail{Attribute: d.Attribute, Before: d.Before, After: d.After, Impact: d.Impact, Source: d.Source}
		if d.Overwrites {
			one.Note = "it overwrites drift: the state has a third value"
		}
		all = append(all, one)
	}
	for _, c := range it.Commands {
		all = append(all, commandDetail(c))
	}
	return all
}

// commandAttribute names a command among the details. No attribute of a resource has a hyphen.
const commandAttribute = "local-exec"

func commandDetail(c plan.Command) Detail {
	arguments := maps.Clone(c.Arguments)
	arguments["command"] = c.Text
	return Detail{
		Attribute: commandAttribute, After: arguments, Impact: review.ImpactUnknown, Source: review.Edit,
		Note: moment(c) + ", from " + c.Place.String(),
	}
}

// unplanned returns the detail for a reason that has no values in the plan.
func unplanned(it *review.Item, r review.Reason) Detail {
	d := Detail{
		Attribute: cmp.Or(r.Subject, "resource"), Impact: cmp.Or(it.Impact, review.ImpactNone),
		Source: review.Edit, Note: Reason(r),
	}
	switch r.Kind {
	case review.Detached, review.Unconfigured, review.Displaced:
		d.Before, d.Impact = strings.Join(r.Details, ", "), review.ImpactDetach
	case review.FirstAIO:
		d.Attribute, d.Impact = r.Subject+".aio", review.ImpactRestart
	case review.RestartOwed, review.HalfUnplugged:
		d.Attribute, d.Impact = "restart", review.ImpactRestart
	case review.LeftDown:
		d.Attribute, d.Impact = "restart", review.ImpactStart
	case review.RevertOpen:
		d.Attribute = "restart"
	case review.RecordOnly:
		d.Impact = review.ImpactNone
	}
	if r.Drift || r.Cause == plan.Vanished && it.Cause == plan.Vanished {
		d.Source = review.Drift
	}
	return d
}

// Diff returns each change with one difference a line, as in `cores: 4 -> 8  [edit, restart]`.
// Mask the changes first: a secret next to an escape such as \n no longer reads as a word.
func Diff(changes []Change) string {
	var out strings.Builder
	for i, name := range rowNames(changes) {
		c := changes[i]
		what := strings.ToLower(label(c))
		if c.Action == string(plan.Update) {
			what = "update (" + what + ")"
		}
		fmt.Fprintf(&out, "%s: %s\n", name, withStatus(what, c.Status))
		for _, d := range c.Details {
			fmt.Fprintf(&out, "  %s\n", d.Line(c.Action))
		}
		if c.NeededBy != "" {
			fmt.Fprintf(&out, "  needed by %s\n", c.NeededBy)
		}
		for _, note := range c.Notes {
			fmt.Fprintf(&out, "  note: %s\n", note)
		}
	}
	return out.String()
}

// Line returns a difference as Diff shows it. action is its change's.
func (d Detail) Line(action string) string {
	return fmt.Sprintf("%s  [%s, %s]", d.text(action), d.Source, d.Impact)
}

func (d Detail) text(action string) string {
	_, comes := d.After.(map[string]any)
	_, goes := d.Before.(map[string]any)
	text := d.Attribute + ": " + spell(d.Before) + " -> " + spell(d.After)
	switch {
	case d.Note != "" && d.After == nil && (d.Before == nil || d.Impact == review.ImpactDetach):
		return d.Note
	case action == string(plan.Create) || d.Attribute == commandAttribute:
		text = d.Attribute + ": " + spell(d.After)
	case action == string(plan.Delete) && d.After == nil:
		text = d.Attribute + ": " + spell(d.Before)
	case comes && d.Before == nil:
		text = d.Attribute + " added: " + spell(d.After)
	case goes && d.After == nil && d.Impact == review.ImpactDetach:
		text = d.Attribute + " detached: " + spell(d.Before)
	case goes && d.After == nil:
		text = d.Attribute + " removed: " + spell(d.Before)
	}
	if d.Note != "" {
		text += " (" + d.Note + ")"
	}
	return text
}

// spell returns a plain value whole, on one line.
func spell(value any) string {
	var parts []string
	switch v := value.(type) {
	case nil:
		return "none"
	case string:
		odd := func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }
		if v != plain.Unknown && (v == "" || v == "none" || strings.ContainsFunc(v, odd)) {
			return strconv.Quote(v)
		}
		return v
	case []any:
		for _, element := range v {
			parts = append(parts, spell(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if v[key] != nil {
				parts = append(parts, spell(key)+"="+spell(v[key]))
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(value)
}
