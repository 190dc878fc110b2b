// Package secrets learns what is secret in a run, and keeps it out of data: facts, outputs and stored values.
//
// Text is masked wherever a secret appears in it. Data can't be treated so, because a play
// uses it, and a password such as "postgres" also appears in the name "postgres-primary".
// So a value is never rewritten. It is either passed on as it is or withheld whole, and
// withheld only on evidence that the secret is not there by chance:
//
//  1. The value comes from a resource that copied one of its secrets to an unmarked attribute.
//  2. The value's name calls it a password or the like, and it holds a secret.
//  3. It holds a credential that no name or address would match.
//
// What is marked as sensitive is not this package's concern: package plain hides that.
package secrets

import (
	"fmt"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plain"
)

// Known is the secrets that a run has met so far. It is safe for concurrent use.
type Known struct {
	masker *report.Masker

	mu      sync.Mutex
	copiers map[string]*copier // by block
}

// copier is a resource block that holds some of its secrets in unmarked attributes too.
type copier struct {
	at       addr.Instance   // any one of its instances
	secrets  map[string]bool // all that it copies
	passedOn report.Masker   // those of them that can be recognised in another resource or in an output
}

// New returns a Known that teaches masker all that it learns, and also heeds what others teach masker.
func New(masker *report.Masker) *Known {
	return &Known{masker: masker, copiers: map[string]*copier{}}
}

// LearnVariable learns the value of a sensitive variable.
func (k *Known) LearnVariable(name string, value cty.Value) {
	k.learnWhole(name, value, func(leaf) bool { return true })
}

// learnWhole learns a value that is sensitive as a whole. A lone string was declared to be a secret, so it counts
// as a credential. An object may be sensitive for the sake of one field, and worthMasking chooses among the others.
func (k *Known) learnWhole(name string, value cty.Value, worthMasking func(leaf) bool) {
	for l := range leavesOf(name, value) {
		switch {
		case l.isNumber:
		case l.isCredential() || value.Type() == cty.String:
			k.masker.Add(l.text)
		case l.underCredentials || worthMasking(l):
			k.masker.AddSensitive(l.text)
		}
	}
}

// LearnObject learns what lies at the sensitive paths of a resource's value, which has
// no marks, and notes which of that it copies. For a provider's settings, at is zero.
func (k *Known) LearnObject(at addr.Instance, value cty.Value, sensitive []cty.Path) {
	var own []leaf
	for _, path := range sensitive {
		for l := range leavesAt(value, path) {
			own = append(own, l)
			switch {
			case l.isNumber:
			case l.isCredential():
				k.masker.Add(l.text)
			default:
				k.masker.AddSensitive(l.text)
			}
		}
	}
	// The Proxmox provider copies no password, so one that is also in its guest's name is there by chance.
	if len(own) == 0 || at.Resource.Type == "" || proxmox.IsGuest(at.Resource) {
		return
	}
	var unmarked strings.Builder
	for l := range leaves(leaf{}, plain.Value(value, sensitive...)) {
		fmt.Fprintln(&unmarked, l.text)
	}
	for _, l := range own {
		if strings.Contains(unmarked.String(), l.text) {
			k.noteCopy(at, l)
		}
	}
}

// LearnSettings learns what is marked in a provider's settings.
func (k *Known) LearnSettings(settings cty.Value) {
	settings, marks := settings.UnmarkDeepWithPaths()
	for _, mark := range marks {
		k.LearnObject(addr.Instance{}, settings, []cty.Path{mark.Path})
	}
}

func (k *Known) noteCopy(at addr.Instance, secret leaf) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.copiers[at.Block()]
	if c == nil {
		c = &copier{at: at, secrets: map[string]bool{}}
		k.copiers[at.Block()] = c
	}
	c.secrets[secret.text] = true
	if !secret.isPlace() {
		c.passedOn.Add(secret.text)
	}
}

// LearnState learns a state's sensitive attributes and outputs. The variables that they came from may be unset by now.
func (k *Known) LearnState(s *state.State) {
	for _, o := range s.Objects() {
		if len(o.Sensitive) > 0 {
			k.LearnObject(o.Addr, storedValue(o), o.Sensitive)
		}
	}
	// An output that holds a whole guest is sensitive for its password. Masking
	// the rest of it would take every name, store and setting out of the plan's text.
	inGuests := sync.OnceValue(func() map[string]bool { return guestTexts(s) })
	for name, o := range s.Outputs() {
		if o.Sensitive {
			k.learnWhole(name, o.Value, func(l leaf) bool { return isDistinctive(l.text) && !inGuests()[l.text] })
		}
	}
}

// LearnRemote learns the secrets of a state that the data source at reads. OpenTofu hands that
// state's sensitive outputs on unmarked, so the data source counts as copying them.
func (k *Known) LearnRemote(at addr.Instance, other *state.State) {
	theirs := New(k.masker)
	theirs.LearnState(other)
	for _, c := range theirs.copiers {
		for text := range c.secrets {
			k.noteCopy(at, leaf{text: text})
		}
	}
	for name, o := range other.Outputs() {
		if !o.Sensitive {
			continue
		}
		k.LearnVariable(name, o.Value)
		for l := range leavesOf(name, o.Value) {
			k.noteCopy(at, l)
		}
	}
}

// storedValue reads only the sensitive attributes of a guest, as nothing is looked for in its others.
func storedValue(o *state.Object) cty.Value {
	if !proxmox.IsGuest(o.Addr.Resource) {
		return engine.Decode(o, nil)
	}
	wanted := map[string]bool{}
	for _, path := range o.Sensitive {
		if len(path) == 0 {
			return engine.Decode(o, nil)
		}
		name, _ := plain.StepName(path[0])
		wanted[name] = true
	}
	return engine.Decode(o, wanted)
}

func guestTexts(s *state.State) map[string]bool {
	texts := map[string]bool{}
	for _, o := range s.Objects() {
		if proxmox.IsGuest(o.Addr.Resource) {
			for l := range leavesOf("", engine.Decode(o, nil)) {
				texts[l.text] = true
			}
		}
	}
	return texts
}
