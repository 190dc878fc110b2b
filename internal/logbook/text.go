package logbook

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

var explanations = map[Outcome]string{
	Unfinished: "It is still going, or was killed. Any of these changes may have been made.",
	Waiting:    "Its changes are made. It is still waiting for its guests, or did not get to say how that ended.",
}

// Lines returns an entry as people read it. None holds a control character.
func (e Entry) Lines() []string {
	outcome := string(e.Outcome)
	if !e.Ended.IsZero() {
		outcome += " after " + e.Ended.Sub(e.Began).Round(time.Second).String()
	}
	lines := []string{fmt.Sprintf("%s UTC  %s by %s: %s", e.Began.UTC().Format(time.DateTime), e.Command, e.Who, outcome)}
	add := func(indent int, label, text string) {
		if text != "" {
			lines = append(lines, strings.Repeat("  ", indent)+label+text)
		}
	}
	add(1, "configuration: ", e.Configuration.String())
	add(1, "tfvars: ", e.VarFile.String())
	add(1, "", explanations[e.Outcome])
	add(1, "", e.Msg)
	for _, text := range e.Errors {
		add(1, "error: ", oneLine(text))
	}
	names := rowNames(e.Changes)
	for i, c := range e.Changes {
		add(1, names[i]+": ", c.headline())
		for _, d := range c.Details {
			add(2, "", d.Line(c.Action))
		}
		for _, note := range c.Notes {
			add(2, "note: ", note)
		}
		for _, text := range c.Errors {
			add(2, "error: ", oneLine(text))
		}
	}
	add(1, "Left out, for its size: ", e.Cut)
	for i := range lines {
		lines[i] = report.Visible(lines[i]) // Names and errors come from other people's runs.
	}
	return lines
}

func (c Commit) String() string {
	if c.Commit == "" {
		return ""
	}
	text := fmt.Sprintf("commit %.12s", c.Commit)
	if c.Edited {
		text += ", with uncommitted edits"
	}
	return text
}

func (c Change) headline() string {
	text := c.Action
	if c.Impact != review.ImpactNone && string(c.Impact) != c.Action {
		text += " (" + string(c.Impact) + ")"
	}
	text += ", " + string(c.Status)
	if c.Unready {
		text += ", not ready"
	}
	return text
}

// rowNames names each change by its VM, or by its address where that would not tell it from another.
func rowNames(changes []Change) []string {
	counts := map[string]int{}
	for _, c := range changes {
		counts[c.VM]++
	}
	var names []string
	for _, c := range changes {
		if counts[c.VM] > 1 {
			c.VM = ""
		}
		names = append(names, cmp.Or(c.VM, c.Address))
	}
	return names
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
