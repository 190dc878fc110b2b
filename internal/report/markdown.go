package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// CommentLimit is the most characters that GitHub takes in a comment. We count bytes, of which there are never fewer.
const CommentLimit = 65_536

// Comment is a plan as a pull request's reviewer needs it.
type Comment struct {
	Result  *Result    // masked, and planned with all of the consents below
	Given   []string   // the consents that the plan was asked with
	Missing []string   // those that it needs besides
	Reasons fault.List // the refusals that the missing ones lift
}

// brevity is how much a comment leaves out, to fit. Each level also leaves out all that the earlier ones do.
type brevity int

const (
	whole brevity = iota
	fewFaults
	bareCreates
	shortTexts
	essentials
	bareMild
	bareHarmful
	cutLists
)

const (
	longestText   = 200 // characters, from shortTexts on
	longestDetail = 1000
	faultsOfAKind = 3 // that are told in full, from fewFaults on
	roomForNotice = 400
)

// Markdown returns the comment in GitHub's Markdown, within CommentLimit. All text that is
// not ours is in code spans and code blocks, where a forge makes no link, mention or HTML of it.
func (c Comment) Markdown() string {
	changes := worstFirst(c.Result.Changes)
	for level, most := whole, math.MaxInt; ; level = min(level+1, cutLists) {
		if level == cutLists {
			most = min(most, 4096) * 3 / 4
		}
		p := &page{Comment: c, level: level, most: most, omitted: map[string]bool{}}
		body := p.consents() + p.changes(changes) + p.faults() + p.digest()
		room := CommentLimit - roomForNotice - len(p.heading()) - len(body) - len(p.omissions())
		if room >= 0 {
			folded := p.folded(changes, room)
			return p.heading() + body + folded + p.omissions()
		}
	}
}

// namedChange is a change with what a comment calls it.
type namedChange struct {
	Change
	name string
}

// worstImpacts is the order of a comment. A new guest harms none that exists, so it comes after a restart.
var worstImpacts = []review.Impact{
	review.ImpactDestroy, review.ImpactReplace, review.ImpactRebuild, review.ImpactDetach, review.ImpactStop,
	review.ImpactUnknown, review.ImpactRestart,
	review.ImpactCreate, review.ImpactMigrate, review.ImpactStart, review.ImpactLive, review.ImpactNone,
}

func worstFirst(changes []Change) []namedChange {
	named := make([]namedChange, len(changes))
	for i, name := range rowNames(changes) {
		named[i] = namedChange{changes[i], name}
	}
	rank := func(c namedChange) int {
		if c.harmful() {
			return slices.Index(worstImpacts, c.Impact)
		}
		return len(worstImpacts) + slices.Index(worstImpacts, c.Impact)
	}
	slices.SortStableFunc(named, func(a, b namedChange) int { return cmp.Compare(rank(a), rank(b)) })
	return named
}

func isHarmful(impact review.Impact) bool {
	return slices.Index(worstImpacts, impact) < slices.Index(worstImpacts, review.ImpactCreate)
}

// harmful reports whether a change may cost data or uptime, runs a command, lets go of an object or stands in for one.
func (c Change) harmful() bool {
	return isHarmful(c.Impact) || c.Action == string(plan.Forget) || slices.ContainsFunc(c.Details, func(d Detail) bool {
		return isHarmful(d.Impact) || c.Action == string(plan.Create) && d.Source == review.Drift
	})
}

// page is one try at laying a comment out.
type page struct {
	Comment
	level   brevity
	most    int             // entries in any one list
	omitted map[string]bool // what this try has left out, as phrases
	unfit   bool            // some of that is needed for a review
}

func (p *page) heading() string {
	r := p.Result
	title := "Plan"
	switch {
	case r.Failed && r.Digest == "":
		title = "Plan failed"
	case r.Failed:
		title = "Plan refused"
	case len(r.Errors) > 0:
		title = "Plan incomplete"
	case len(p.Missing) > 0:
		title = "Plan needs consent"
	}
	counts := map[string]int{}
	var kinds []string
	for _, c := range worstFirst(r.Changes) {
		kind := strings.ToLower(label(c.Change))
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d %s", counts[kind], kind)
	}
	switch {
	case len(kinds) > 0:
		title += ": " + strings.Join(kinds, ", ")
	case !r.Failed && len(r.Errors) == 0:
		title += ": no changes"
	}
	text := "### " + title + "\n\n"
	if r.Digest == "" && !r.Failed { // There was nothing to plan, and the reader should know why.
		text += codeBlock(clip(r.Msg, longestDetail))
	}
	if p.unfit {
		text += "**This plan is too large to review here. Read all of it with `fleet-vms plan --diff`, or split it.**\n\n"
	}
	return text
}

func (p *page) consents() (text string) {
	if len(p.Missing) > 0 {
		text += "**Consents needed** (`--allow`): " + p.list(p.Missing, "consents", true) + "\n\n"
	}
	if len(p.Given) > 0 {
		text += "**Consents given:** " + p.list(p.Given, "consents", true) + "\n\n"
	}
	return text
}

// list returns names as code, and counts those that there is no room for.
func (p *page) list(names []string, what string, needed bool) string {
	var parts []string
	for _, name := range names[:min(len(names), p.most)] {
		if p.level == cutLists {
			name = p.shorten(name, needed)
		}
		parts = append(parts, codeSpan(name))
	}
	if rest := len(names) - len(parts); rest > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", rest))
		p.omit("some "+what, needed)
	}
	return strings.Join(parts, ", ")
}

func (p *page) omit(what string, needed bool) {
	p.omitted[what] = true
	p.unfit = p.unfit || needed
}

func (p *page) shorten(text string, needed bool) string {
	short := clip(text, longestText)
	if p.level < shortTexts || short == text {
		return text
	}
	p.omit("the ends of long texts", needed)
	return short
}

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

func (p *page) digest() string {
	switch r := p.Result; {
	case r.Failed:
		return "There is no digest to approve.\n\n"
	case r.Digest == "":
		return ""
	case len(p.Missing) > 0:
		return "**Digest**, once those consents are given: " + codeSpan(r.Digest) + "\n\n"
	default:
		return "**Digest:** " + codeSpan(r.Digest) + "\n\n"
	}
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

func (p *page) omissions() string {
	if len(p.omitted) == 0 {
		return ""
	}
	what := strings.Join(slices.Sorted(maps.Keys(p.omitted)), "; ")
	return "Left out to fit: " + what + ". `fleet-vms plan --diff` shows all.\n"
}
