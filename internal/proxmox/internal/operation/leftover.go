package operation

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"fleet.vms/internal/proxmox/internal/api"
)

// Leftover is what our writes have not brought into force on a running guest. A read of its
// configuration shows all of it as done, so no later plan has it.
type Leftover struct {
	// Keys are the options that Proxmox holds as pending.
	Keys []string `json:"left,omitempty"`
	// Cards are the network devices whose hot-plug failed, each with the parts in force of which one has to
	// change. Proxmox unplugs a card before it plugs it anew, and takes the old value back without plugging anything.
	Cards map[string]string `json:"unplugged,omitempty"`
	// InForce has a hash of the value that each pending setting had before, by which a plan can tell its undoing.
	InForce map[string]string `json:"in_force,omitempty"`
}

// Baseline is what was pending before a write, by which the write's own leftover can be told.
type Baseline struct {
	Pending map[string]string `json:"pending,omitempty"` // a hash of each value, which may be secret
	Cards   map[string]string `json:"cards,omitempty"`   // those whose hot-plug had failed, as in Leftover

	InForce map[string]string `json:"in_force,omitempty"` // of the settings that the write may leave pending, likewise
}

// NewBaseline returns the baseline of a guest that has these changes pending.
func NewBaseline(pending []api.Waiting, config api.Config) *Baseline {
	b := &Baseline{Pending: map[string]string{}, Cards: map[string]string{}}
	for _, w := range pending {
		b.Pending[w.Key] = fingerprint(w)
		// A change of a card is in force at once unless it fails, or needs a hot-plug that the guest has switched off.
		if setsCard(w) && (!swapsDevice(w) || plugsCards(pending, config)) {
			b.Cards[w.Key] = unplugged(w)
		}
	}
	return b
}

func fingerprint(w api.Waiting) string {
	if w.Pending == nil {
		return "delete"
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(*w.Pending)))
}

// Left returns what a write has left, given what is pending now. Unless it is known to
// have succeeded, a card that it left pending is one whose hot-plug failed.
func (b *Baseline) Left(pending []api.Waiting, succeeded bool) Leftover {
	l := Leftover{Cards: map[string]string{}, InForce: b.InForce}
	maps.Copy(l.Cards, b.Cards) // whoever unplugged one, the write that takes its change back hides that
	for _, w := range pending {
		if b.Pending[w.Key] == fingerprint(w) {
			delete(l.Cards, w.Key)
			continue
		}
		l.Keys = append(l.Keys, w.Key)
		if setsCard(w) && !succeeded {
			l.addCard(w.Key, unplugged(w))
		}
	}
	slices.Sort(l.Keys)
	return l
}

// Empty reports whether nothing is left.
func (l Leftover) Empty() bool { return len(l.Keys)+len(l.Cards) == 0 }

// With returns both leftovers as one.
func (l Leftover) With(later Leftover) Leftover {
	both := Leftover{Keys: slices.Concat(l.Keys, later.Keys), Cards: map[string]string{}}
	slices.Sort(both.Keys)
	both.Keys = slices.Compact(both.Keys)
	maps.Copy(both.Cards, l.Cards)
	for card, was := range later.Cards {
		both.addCard(card, was)
	}
	both.InForce = map[string]string{}
	maps.Copy(both.InForce, later.InForce)
	maps.Copy(both.InForce, l.InForce) // what the later write replaced was itself only pending
	return both
}

// addCard notes a failed hot-plug. A device that is gone stays so, whatever fails on its wiring afterwards.
func (l Leftover) addCard(card, was string) {
	if earlier := l.Cards[card]; earlier == "" || earlier != device(was) {
		l.Cards[card] = was
	}
}

// SetLeftover gives a restart its leftover, and names that among its reasons.
func (op *Operation) SetLeftover(l Leftover) {
	if op.OnlyLeft && !l.Empty() {
		op.Record.Reasons = l.Phrases()
	}
	for _, card := range slices.Sorted(maps.Keys(l.Cards)) {
		if _, named := op.Cards[card]; !named && !op.OnlyLeft {
			op.Record.Reasons = append(slices.Clip(op.Record.Reasons), card+" (may be on no network)")
		}
	}
	op.Leftover = l
}

// Remaining returns what is still left on a guest that has not been started since.
func (l Leftover) Remaining(pending []api.Waiting, config api.Config) Leftover {
	waits := func(key string) bool {
		return slices.ContainsFunc(pending, func(w api.Waiting) bool { return w.Key == key })
	}
	rest := Leftover{Cards: map[string]string{}}
	for _, key := range l.Keys {
		if waits(key) {
			rest.Keys = append(rest.Keys, key)
			rest.InForce = l.InForce
		}
	}
	for card, was := range l.Cards {
		if waits(card) || stillUnplugged(was, config.Get(card)) {
			rest.Cards[card] = was
		}
	}
	return rest
}

// Refused returns the pending changes of the cards whose hot-plug failed. A start would fail on them too.
func (l Leftover) Refused(pending []api.Waiting) []api.Waiting {
	return slices.DeleteFunc(slices.Clone(pending), func(w api.Waiting) bool {
		_, failed := l.Cards[w.Key]
		return !failed || !setsCard(w)
	})
}

// Phrases names each thing that is left, with no value, as in `scsi2 (pending)`.
func (l Leftover) Phrases() []string {
	var phrases []string
	for _, key := range l.Keys {
		if _, unplugged := l.Cards[key]; !unplugged {
			phrases = append(phrases, key+" (pending)")
		}
	}
	for _, card := range slices.Sorted(maps.Keys(l.Cards)) {
		if slices.Contains(l.Keys, card) {
			phrases = append(phrases, card+" (pending, and may be on no network)")
		} else {
			phrases = append(phrases, card+" (may be on no network)")
		}
	}
	return phrases
}
