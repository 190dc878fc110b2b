package report

import (
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// A comment's changes: the list that is open, and the details that are folded.

// changes lists the changes. Those that read alike share an entry.
func (p *page) changes(changes []namedChange) string {
	type entry struct {
		label, text string
		harmful     bool
	}
	var entries []entry
	names := map[entry][]string{}
	for _, c := range changes {
		e := entry{label(c.Change), p.explain(c.Change), c.harmful()}
		if names[e] == nil {
			entries = append(entries, e)
		}
		names[e] = append(names[e], c.name)
	}
	var out strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&out, "- **%s** %s%s\n", e.label, p.list(names[e], "names", e.harmful), e.text)
	}
	if len(entries) > 0 {
		out.WriteString("\n")
	}
	return out.String()
}

// explain returns what follows a change's name: its reasons and its notes.
func (p *page) explain(c Change) (text string) {
	harmful := c.harmful()
	switch {
	case harmful && p.level >= bareHarmful:
		p.omit("the reasons and notes of harmful changes", true)
		return ""
	case !harmful && p.level >= bareMild:
		p.omit("the reasons and notes of changes that take no guest down", false)
		return ""
	case !harmful && p.level >= bareCreates && c.Impact == review.ImpactCreate:
		p.omit("the settings and notes of what is created", false)
		return ""
	}
	if p.level >= essentials {
		p.omit("values and the names of volumes", false)
		c.Reasons, c.Notes, c.harmless = p.attributes(c), c.briefNotes, nil
	}
	c.Reasons = slices.Clone(c.Reasons)
	for i, reason := range c.Reasons {
		c.Reasons[i] = p.shorten(reason, false)
	}
	if reasons := why(c); reasons != "" {
		text = ": " + codeSpan(reasons)
	}
	for _, note := range c.Notes {
		text += "\n  - " + codeSpan(p.shorten(note, harmful))
	}
	if c.Busy != "" {
		text += "\n  - **being changed right now** by " + codeSpan(p.shorten(c.Busy, false))
	}
	return text
}

// attributes returns a change's reasons without their values, so that more changes read alike.
func (p *page) attributes(c Change) (names []string) {
	entire := c.Action == string(plan.Create) || c.Action == string(plan.Delete)
	for _, d := range c.Details {
		switch {
		case d.Before == nil && d.After == nil && d.Note != "":
			names = append(names, d.Note)
		case entire:
		case p.level >= bareMild && !isHarmful(d.Impact):
			p.omit("the milder parts of harmful changes", false)
		case d.After == nil:
			names = append(names, d.Attribute+" removed")
		default:
			names = append(names, d.Attribute)
		}
	}
	return names
}

// folded returns as many of the details as there is room for.
func (p *page) folded(changes []namedChange, room int) string {
	room -= len(foldedBlock("Every difference", ""))
	var shown strings.Builder
	left := 0
	for _, c := range changes {
		c.VM = c.name // Diff names a lone change by its VM.
		var lines strings.Builder
		cut := false
		for line := range strings.Lines(Diff([]Change{c.Change})) {
			line = strings.TrimSuffix(line, "\n")
			short := clip(line, longestDetail)
			cut = cut || short != line
			lines.WriteString(short + "\n")
		}
		text := blockLines(lines.String())
		if len(text) > room {
			left++
			continue
		}
		if cut {
			p.omit("the ends of long texts", false)
		}
		shown.WriteString(text)
		room -= len(text)
	}
	if left > 0 {
		p.omit("the details of "+counted(left, "change"), false)
	}
	text := ""
	if shown.Len() > 0 {
		text = foldedBlock("Every difference", shown.String())
	}
	if len(p.Reasons) == 0 {
		return text
	}
	reasons := foldedBlock("Why it needs consent", strings.Join(fold(p.Reasons), "\n\n"))
	if len(reasons) > room {
		p.omit("why each consent is needed", false)
		return text
	}
	return text + reasons
}
