// Package fault holds what an operator is told when something is wrong: a
// summary, a place, the specifics and a next step. It knows nothing of how a
// fault is shown; package report masks secrets and lays it out.
package fault

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Blame says where the cause of a fault lies, and so who can mend it.
type Blame string

// The places where a cause can lie.
const (
	Configuration Blame = "configuration" // the configuration, its variables or the inventory
	Request       Blame = "request"       // the options of this run
	Environment   Blame = "environment"   // the control node: its variables, files and providers
	State         Blame = "state"         // the state, its lock or its encryption
	Remote        Blame = "remote"        // a provider, or the system behind it
	Guard         Blame = "guard"         // the plan is valid, but unsafe without consent
)

// Place is a line of a user's file. The zero Place is nowhere.
type Place struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// At returns the place where r starts.
func At(r hcl.Range) Place { return Place{File: r.Filename, Line: r.Start.Line} }

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s line %d", p.File, p.Line)
}

// Fault is one error or warning.
type Fault struct {
	Summary string `json:"summary"`          // a short phrase with no full stop
	Detail  string `json:"detail,omitempty"` // the specifics, in sentences
	Next    string `json:"next,omitempty"`   // what to do now, in sentences
	Blame   Blame  `json:"blame"`
	Place
	Address string `json:"address,omitempty"` // the instance concerned, if one is
	VM      string `json:"vm,omitempty"`      // the VM concerned, if one is
	Cause   error  `json:"-"`                 // for errors.Is and errors.As; never printed
}

// New returns a fault whose detail is formatted as by fmt.Errorf.
func New(blame Blame, summary, format string, args ...any) *Fault {
	cause := fmt.Errorf(format, args...)
	return &Fault{Blame: blame, Summary: summary, Detail: cause.Error(), Cause: cause}
}

// Config returns a fault in the configuration at r.
func Config(r hcl.Range, summary, format string, args ...any) *Fault {
	return New(Configuration, summary, format, args...).In(At(r))
}

// Then sets the next step and returns f.
func (f *Fault) Then(format string, args ...any) *Fault {
	f.Next = fmt.Sprintf(format, args...)
	return f
}

// In sets the place and returns f.
func (f *Fault) In(p Place) *Fault {
	f.Place = p
	return f
}

func (f *Fault) Error() string {
	head := f.Summary
	if f.File != "" {
		head += " (" + f.String() + ")"
	}
	lines := slices.DeleteFunc([]string{head, f.Detail, f.Next}, func(s string) bool { return s == "" })
	return strings.Join(lines, "\n")
}

func (f *Fault) Unwrap() error { return f.Cause }

// List is the faults of one step, gathered so that they are told together.
type List []*Fault

// Add appends every fault in err, which may be nil.
func (l *List) Add(err error) { *l = append(*l, All(err)...) }

// Err returns the faults as one error, or nil if there are none.
func (l List) Err() error {
	var errs []error
	for _, f := range l.Distinct() {
		errs = append(errs, f)
	}
	return errors.Join(errs...)
}

// Distinct returns l without the faults that repeat an earlier one.
func (l List) Distinct() List {
	seen := map[Fault]bool{}
	var out List
	for _, f := range l {
		key := *f
		key.Cause = nil
		if !seen[key] {
			seen[key] = true
			out = append(out, f)
		}
	}
	return out
}

// Sorted returns the distinct faults in an order that does not depend on timing.
func (l List) Sorted() List {
	out := l.Distinct()
	slices.SortStableFunc(out, func(a, b *Fault) int {
		return cmp.Or(cmp.Compare(a.VM, b.VM), cmp.Compare(a.Address, b.Address),
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Summary, b.Summary))
	})
	return out
}

// All returns the faults in err, looking through errors.Join and wrapping.
// An error that holds no fault becomes one.
func All(err error) List {
	switch e := err.(type) { //nolint:errorlint // This walks the tree itself, to keep every branch.
	case nil:
		return nil
	case *Fault:
		return List{e}
	case hcl.Diagnostics:
		return All(FromHCL(e))
	case interface{ Unwrap() []error }:
		var l List
		for _, inner := range e.Unwrap() {
			l.Add(inner)
		}
		return l
	}
	if _, holdsFault := errors.AsType[*Fault](err); holdsFault {
		return All(errors.Unwrap(err))
	}
	return List{{Summary: err.Error(), Blame: Environment, Cause: err}}
}

// FromHCL returns the errors among diags as faults in the configuration, or nil.
func FromHCL(diags hcl.Diagnostics) error {
	var l List
	for _, d := range diags {
		if d.Severity != hcl.DiagError {
			continue
		}
		f := &Fault{Summary: d.Summary, Detail: d.Detail, Blame: Configuration}
		if quotesSecret(d) {
			f.Detail = "Two items of this for expression give the same key, which is sensitive."
		}
		if d.Subject != nil {
			f.Place = At(*d.Subject)
		}
		l = append(l, f)
	}
	return l.Err()
}

// quotesSecret finds the one fault in which HCL quotes a value despite its mark.
func quotesSecret(d *hcl.Diagnostic) bool {
	if d.Summary != "Duplicate object key" || d.Expression == nil {
		return false
	}
	key, _ := d.Expression.Value(d.EvalContext)
	return key.ContainsMarked()
}
