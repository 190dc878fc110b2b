// Package report lays out plans and faults as text, and masks the secrets in
// them. It decides nothing.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
)

const (
	mostInFull = 10 // faults with one summary that are told in full
	mostNames  = 20 // names in one list
)

// Errors returns faults as one text, with an empty line between them.
func Errors(faults fault.List) string {
	texts := fold(faults)
	for i := range texts {
		texts[i] = "Error: " + texts[i]
	}
	return strings.Join(texts, "\n\n")
}

// Warnings returns a text for each fault, and never nil. It has no "Warning:"
// in front, since Ansible and the command line each add their own.
func Warnings(faults fault.List) []string { return fold(faults) }

// told is one text, and all that it is true of.
type told struct {
	fault.Fault
	subjects []string
}

// fold lays out faults in their order. Those that differ only in what they
// concern are told once, and a long run of one kind is cut short.
func fold(faults fault.List) []string {
	var summaries []string
	kinds := map[string][]*told{}
	seen := map[fault.Fault]*told{}
	for _, f := range faults.Distinct() {
		key := fault.Fault{Summary: f.Summary, Detail: f.Detail, Next: f.Next, Place: f.Place}
		if seen[key] == nil {
			if kinds[f.Summary] == nil {
				summaries = append(summaries, f.Summary)
			}
			seen[key] = &told{Fault: key}
			kinds[f.Summary] = append(kinds[f.Summary], seen[key])
		}
		if subject := cmp.Or(f.VM, f.Address); subject != "" {
			seen[key].subjects = append(seen[key].subjects, subject)
		}
	}
	texts := []string{}
	for _, summary := range summaries {
		kind := kinds[summary]
		for _, t := range kind[:min(len(kind), mostInFull)] {
			texts = append(texts, t.text())
		}
		if len(kind) > mostInFull {
			texts = append(texts, rest(summary, kind[mostInFull:]))
		}
	}
	return texts
}

func (t *told) text() string {
	f := t.Fault
	subjects := slices.Compact(t.subjects)
	if len(subjects) > 1 || (len(subjects) == 1 && !strings.Contains(f.Summary+f.Detail, subjects[0])) {
		f.Detail = strings.TrimSpace("For " + names(subjects) + ".\n" + f.Detail)
	}
	return f.Error()
}

func rest(summary string, kind []*told) string {
	var subjects []string
	for _, t := range kind {
		subjects = append(subjects, t.subjects...)
	}
	text := fmt.Sprintf("%s\nThere are %d more of this kind", summary, len(kind))
	if len(subjects) > 0 {
		text += ", for " + names(slices.Compact(subjects))
	}
	return text + "."
}

func names(list []string) string {
	if len(list) > mostNames {
		return fmt.Sprintf("%s and %d more", strings.Join(list[:mostNames], ", "), len(list)-mostNames)
	}
	return strings.Join(list, ", ")
}
