package logbook

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"fleet.vms/internal/tofu/plan"
)

const (
	// longestText bounds a value or an error in an entry that is too large whole.
	longestText = 300
	// mostErrors bounds the errors of the run, and of each change, there.
	mostErrors = 5
)

// shortenings yields an entry, and then ever shorter forms of it. Each says what it lacks.
// What goes first is what the configuration's commit can tell as well.
func shortenings(e Entry) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if !yield(e) {
			return
		}
		e.Errors = clipAll(e.Errors)
		steps := []struct {
			cut     string
			shorten func(*Change)
		}{
			{"the ends of long values", clipValues},
			{"the ends of long values, and the attributes of what was created", dropCreated},
			{"all attributes", dropDetails},
		}
		for _, step := range steps {
			e.Cut, e.Changes = step.cut, slices.Clone(e.Changes)
			for i := range e.Changes {
				step.shorten(&e.Changes[i])
			}
			if !yield(e) {
				return
			}
		}
		for all := len(e.Changes); len(e.Changes) > 0; {
			e.Changes = e.Changes[:len(e.Changes)*3/4]
			e.Cut = fmt.Sprintf("all attributes, and %d of %d changes", all-len(e.Changes), all)
			if !yield(e) {
				return
			}
		}
	}
}

func clipValues(c *Change) {
	c.Errors = clipAll(c.Errors)
	c.Details = slices.Clone(c.Details)
	for i := range c.Details {
		d := &c.Details[i]
		d.Before, d.After = clipValue(d.Before), clipValue(d.After)
	}
}

func dropCreated(c *Change) {
	if c.Action == string(plan.Create) {
		c.Details = nil
	}
}

func dropDetails(c *Change) { c.Details, c.Notes = nil, nil }

func clipValue(value any) any {
	if text, isText := value.(string); isText {
		return clip(text)
	}
	if text, err := json.Marshal(value); err == nil && len(text) > longestText {
		return clip(string(text))
	}
	return value
}

func clipAll(texts []string) (clipped []string) {
	for _, text := range texts[:min(len(texts), mostErrors)] {
		clipped = append(clipped, clip(text))
	}
	return clipped
}

func clip(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText], "") + "..."
}
