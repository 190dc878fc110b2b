package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A comment's errors and warnings.

func (p *page) faults() (text string) {
	if len(p.Result.Errors) > 0 {
		text += "**Errors**\n\n" + p.faultBlock(fold(p.Result.Errors), "errors") + p.subjects()
	}
	if n := len(p.Result.Warnings); n > 0 {
		text += "**Warnings**\n\n" + p.faultBlock(p.Result.Warnings, "warnings")
	}
	return text
}

// faultBlock lays out the texts of faults, whose first line tells their kind.
func (p *page) faultBlock(texts []string, what string) string {
	var shown []string
	kinds := map[string]int{}
	for _, text := range texts {
		summary, _, _ := strings.Cut(text, "\n")
		summary, _, _ = strings.Cut(summary, " (") // its place
		kinds[summary]++
		if p.level >= fewFaults && kinds[summary] > faultsOfAKind || len(shown) >= p.most {
			continue
		}
		if short := clip(text, longestDetail); p.level >= fewFaults && short != text {
			p.omit("the ends of long texts", false)
			text = short
		}
		shown = append(shown, text)
	}
	if rest := len(texts) - len(shown); rest > 0 {
		p.omit(fmt.Sprintf("%d of the %s", rest, what), false)
	}
	return codeBlock(strings.Join(shown, "\n\n"))
}

// subjects names all that has an error, where not every error is told.
func (p *page) subjects() string {
	var names []string
	for _, f := range p.Result.Errors {
		if name := cmp.Or(f.VM, f.Address); name != "" {
			names = append(names, name)
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if p.level < fewFaults || len(names) <= faultsOfAKind {
		return ""
	}
	return "There are errors for " + p.list(names, "names", false) + ".\n\n"
}
