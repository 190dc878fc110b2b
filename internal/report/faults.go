// Package report lays out plans and faults as text, and holds the Result that every way in returns.
// It decides nothing.
//
// All text leaves a run through one Masker: progress lines through Log, and the rest through
// Masker.Result at the end, when every secret of the run is known. Data is never masked here.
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

// folded is one fault, and all the VMs and addresses that it is true of.
type folded struct {
	fault.Fault
	subjects []string
	refusal  bool
}

// fold lays out faults in their order. Those that differ only in what they
// concern are told once, and a long run of one kind is cut short. A guard's
// refusals never are: each names a loss, and has its own way on.
func fold(faults fault.List) []string {
	var summaries []string
	kinds := map[string][]*folded{}
	seen := map[fault.Fault]*folded{}
	for _, f := range faults.Distinct() {
		key := fault.Fault{Summary: f.Summary, Detail: f.Detail, Next: f.Next, Place: f.Place}
		if seen[key] == nil {
			if kinds[f.Summary] == nil {
				summaries = append(summaries, f.Summary)
			}
			seen[key] = &folded{Fault: key, refusal: f.Blame == fault.Guard}
			kinds[f.Summary] = append(kinds[f.Summary], seen[key])
		}
		if subject := cmp.Or(f.VM, f.Address); subject != "" {
			seen[key].subjects = append(seen[key].subjects, subject)
		}
	}
	texts := []string{}
	for _, summary := range summaries {
		var rest []*folded
		for i, t := range kinds[summary] {
			if i < mostInFull || t.refusal {
				texts = append(texts, t.text())
			} else {
				rest = append(rest, t)
			}
		}
		if len(rest) > 0 {
			texts = append(texts, countOfRest(summary, rest))
		}
	}
	return texts
}

func (t *folded) text() string {
	f := t.Fault
	subjects := slices.Compact(t.subjects)
	if len(subjects) > 1 || (len(subjects) == 1 && !strings.Contains(f.Summary+f.Detail, subjects[0])) {
		limit := mostNames
		if t.refusal {
			limit = len(subjects)
		}
		f.Detail = strings.TrimSpace("For " + listNames(subjects, limit) + ".\n" + f.Detail)
	}
	return f.Error()
}

func countOfRest(summary string, kind []*folded) string {
	var subjects []string
	for _, t := range kind {
		subjects = append(subjects, t.subjects...)
	}
	text := fmt.Sprintf("%s\nThere are %d more of this kind", summary, len(kind))
	if len(subjects) > 0 {
		text += ", for " + listNames(slices.Compact(subjects), mostNames)
	}
	return text + "."
}

// listNames lists at most limit names, and counts the rest.
func listNames(names []string, limit int) string {
	if len(names) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
	}
	return strings.Join(names, ", ")
}
