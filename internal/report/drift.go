package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/review"
)

// Drift is what was changed behind our back, as a run found it before it changed anything. No list is nil.
type Drift struct {
	Found     []Deviation `json:"found"`
	Ignored   []Deviation `json:"ignored"` // what the configuration leaves to others
	Unchecked []Unchecked `json:"unchecked"`
	Table     []string    `json:"table"` // all three as text
}

// Deviation is one attribute or device that is not as the last apply left it.
type Deviation struct {
	VM        string           `json:"vm"`
	Address   string           `json:"address"`
	Attribute string           `json:"attribute"`
	Was       any              `json:"was"`
	Now       any              `json:"now"`
	Fate      review.DriftFate `json:"fate"` // what an apply would do about it

	Name string `json:"-"` // what the table calls its object
}

// Unchecked is an object that could not be compared.
type Unchecked struct {
	VM      string `json:"vm"`
	Address string `json:"address"`
	Why     string `json:"why"`
	Failed  bool   `json:"failed"` // it could not be read
}

// DriftDoubts has the reason that each doubt gives for leaving an object unchecked.
var DriftDoubts = map[review.DriftDoubt]string{
	review.MidChange:    "a run began to change it, and has not finished",
	review.ServerEdited: "the configuration now puts it on another server",
}

var fates = map[review.DriftFate]string{
	review.Undone:      "an apply undoes it",
	review.Overwritten: "an edit overwrites it",
	review.Kept:        "an apply keeps it",
	review.Ignored:     "ignored, and not counted",
}

// Drift masks the text and the values of d, and then lays out its table.
func (m *Masker) Drift(d *Drift) {
	d.Table = []string{}
	for _, list := range [][]Deviation{d.Found, d.Ignored} {
		for i := range list {
			one := &list[i]
			one.Attribute, one.Was, one.Now = m.Text(one.Attribute), m.value(one.Was), m.value(one.Now)
			d.Table = append(d.Table, Visible(m.Text(one.Name+"  "+one.text())))
		}
	}
	for i := range d.Unchecked {
		one := &d.Unchecked[i]
		one.Why = m.Text(one.Why)
		why := strings.Join(strings.Fields(one.Why), " ")
		d.Table = append(d.Table, Visible(m.Text(cmp.Or(one.VM, one.Address)+"  not checked: "+why)))
	}
	d.Table = slices.Compact(d.Table) // All that a guest has may fail for one reason.
}

func (d Deviation) text() string {
	what, fate := Detail{Attribute: d.Attribute, Before: d.Was, After: d.Now}.text(""), fates[d.Fate]
	if d.Attribute == review.Existence {
		what = "deleted"
		if d.Fate == review.Undone {
			fate = "an apply makes a new one"
		}
	}
	return what + "  [" + fate + "]"
}

// Summary sums the drift up in one line.
func (d *Drift) Summary() string {
	objects := map[string]bool{}
	for _, one := range d.Found {
		objects[one.Address] = true
	}
	text := "No drift."
	if len(d.Found) > 0 {
		text = fmt.Sprintf("Drift: %s in %s.", counted(len(d.Found), "difference"), counted(len(objects), "resource"))
	}
	unchecked := map[string]bool{}
	for _, one := range d.Unchecked {
		unchecked[cmp.Or(one.VM, one.Address)] = true
	}
	if len(unchecked) > 0 {
		text = fmt.Sprintf("Not checked: %d. Of the rest: %s", len(unchecked), text)
	}
	return text
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
