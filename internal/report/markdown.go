package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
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

func (p *page) omissions() string {
	if len(p.omitted) == 0 {
		return ""
	}
	what := strings.Join(slices.Sorted(maps.Keys(p.omitted)), "; ")
	return "Left out to fit: " + what + ". `fleet-vms plan --diff` shows all.\n"
}
