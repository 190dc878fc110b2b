package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// mostInLine is how many reasons a line of the plan holds before it leaves out the harmless ones.
const mostInLine = 4

// Actions are all that ChangeOf can give a change as its Action.
var Actions = []string{
	"create", "update", "replace", "delete", "forget", "read",
	"rebuild", "adopt", "recover", "import", "move", "restart",
}

// ChangeOf returns what the result says of an item.
func ChangeOf(it *review.Item, status Status) Change {
	out := Change{
		VM: it.VM, Address: it.Key(), Action: string(it.Action), Impact: cmp.Or(it.Impact, review.ImpactNone),
		Reasons: Reasons(it.Reasons), Details: details(it), Notes: Notes(it), Status: status, NeededBy: it.NeededBy,
	}
	out.briefNotes = briefNotes(it)
	for _, r := range it.Reasons {
		out.harmless = append(out.harmless, r.Harmless)
	}
	switch {
	case it.Rebuild != nil:
		out.Action = "rebuild"
	case it.Action != plan.Keep:
	case it.Entry == review.Adopted:
		out.Action = "adopt"
	case it.Entry == review.Recovered:
		out.Action = "recover"
	case it.ImportID != "":
		out.Action = "import"
	case it.MovedFrom != nil:
		out.Action = "move"
	case it.Owed:
		out.Action = "restart"
	case it.Carry != nil:
		out.Action = "recover"
	}
	return out
}

// Lines returns each change as the log shows it: `id01  RESTART  cores 4 -> 8`.
func Lines(changes []Change) []string {
	lines := rowNames(changes)
	for i, c := range changes {
		lines[i] = strings.TrimSpace(lines[i] + "  " + label(c) + "  " + why(c))
	}
	return lines
}

// Table returns a line for each change, in columns, with its notes below it.
func Table(changes []Change) []string {
	rowNames := rowNames(changes)
	nameWidth, labelWidth := 0, 0
	for i, c := range changes {
		// One long address must not push every VM's line off the page.
		if n := utf8.RuneCountInString(rowNames[i]); n <= 32 {
			nameWidth = max(nameWidth, n)
		}
		labelWidth = max(labelWidth, len(label(c)))
	}
	var lines []string
	for i, c := range changes {
		text := withStatus(why(c), c.Status)
		if c.Unready {
			text = strings.TrimSpace(text + " [not ready]")
		}
		line := fmt.Sprintf("%-*s  %-*s  %s", nameWidth, rowNames[i], labelWidth, label(c), text)
		lines = append(lines, strings.TrimSpace(line))
		for _, note := range c.Notes {
			lines = append(lines, fmt.Sprintf("%*s  note: %s", nameWidth, "", note))
		}
	}
	return lines
}

// withStatus adds a status that is neither planned nor applied.
func withStatus(text string, status Status) string {
	if status == Planned || status == Applied || status == "" {
		return text
	}
	return strings.TrimSpace(text + " [" + string(status) + "]")
}

// Summary sums changes up in one line, as in `Planned: 2 create, 1 restart.`
func Summary(changes []Change) string {
	var sentences []string
	for _, status := range []Status{Planned, Applied, Deferred, Failed, Skipped, Refused} {
		counts := map[string]int{}
		for _, c := range changes {
			if c.Status == status {
				counts[strings.ToLower(label(c))]++
			}
		}
		if len(counts) == 0 {
			continue
		}
		kinds := slices.Sorted(maps.Keys(counts))
		for i, kind := range kinds {
			kinds[i] = fmt.Sprintf("%d %s", counts[kind], kind)
		}
		title := strings.ToUpper(string(status[:1])) + string(status[1:])
		sentences = append(sentences, title+": "+strings.Join(kinds, ", ")+".")
	}
	return cmp.Or(strings.Join(sentences, " "), "No changes.")
}

// rowNames names each change by its VM, or by its address where that would not tell it from another.
func rowNames(changes []Change) []string {
	counts := map[string]int{}
	for _, c := range changes {
		counts[c.VM]++
	}
	out := make([]string, len(changes))
	for i, c := range changes {
		out[i] = c.VM
		if c.VM == "" || counts[c.VM] > 1 {
			out[i] = c.Address
		}
	}
	return out
}

// label is c's impact, or its action where "none" would hide that something is done.
func label(c Change) string {
	if c.Impact == review.ImpactNone && c.Action != string(plan.Update) {
		return strings.ToUpper(c.Action)
	}
	return strings.ToUpper(string(c.Impact))
}

// why returns a change's reasons. Of a long list it counts the last harmless ones, and shows all others.
func why(c Change) string {
	parts := slices.Clone(c.Reasons)
	for i, harmless := range slices.Backward(c.harmless) {
		if harmless && len(parts) > mostInLine {
			parts = slices.Delete(parts, i, i+1)
		}
	}
	if folded := len(c.Reasons) - len(parts); folded > 1 {
		parts = append(parts, fmt.Sprintf("and %d harmless changes (see --diff)", folded))
	} else {
		parts = slices.Clone(c.Reasons)
	}
	if c.NeededBy != "" {
		parts = append(parts, "needed by "+c.NeededBy)
	}
	return strings.Join(parts, "; ")
}
