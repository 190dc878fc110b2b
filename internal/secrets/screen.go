package secrets

import (
	"slices"
	"strings"

	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plain"
)

// The lengths, in bytes, from which a secret in a value is not taken to be there by chance.
const (
	oddCredential  = 8  // a credential with a character that names do not have
	longCredential = 24 // any other credential but a host name
	distinctive    = 12 // anything sensitive but a single word; only for a value that is shown
)

// Sources reports whether a value may have been computed from a resource. A nil Sources stands for none.
type Sources func(addr.Instance) bool

// screen looks for secrets in the values that come from some resources.
type screen struct {
	masker  *report.Masker
	own     map[string]bool // what the resource that is being shown copies
	sources []*report.Masker
	// wary is for values that people read, where a value hidden for nothing costs little.
	wary bool
}

func (k *Known) screen(from Sources) screen {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := screen{masker: k.masker}
	for _, c := range k.copiers {
		if from != nil && from(c.at) {
			s.sources = append(s.sources, &c.passedOn)
		}
	}
	return s
}

// In reports whether a plain value, which is a fact or an output of this name, holds a secret and must be withheld.
func (k *Known) In(name string, value any, from Sources) bool {
	_, hid := k.screen(from).hide(leaf{}.below(name), value)
	return hid
}

// Hide returns a copy of a resource's plain value in which each string or number that holds a secret is
// plain.Sensitive. So is a whole map with a secret in a key.
func (k *Known) Hide(at addr.Instance, value any, from Sources) any {
	return k.HideAttribute(at, "", value, from)
}

// HideAttribute is Hide for the value of one attribute.
func (k *Known) HideAttribute(at addr.Instance, name string, value any, from Sources) any {
	s := k.screen(from)
	s.wary = true
	k.mu.Lock()
	defer k.mu.Unlock()
	if c := k.copiers[at.Block()]; c != nil {
		s.own = c.secrets
		s.sources = append(s.sources, &c.passedOn)
	}
	shown, _ := s.hide(leaf{}.below(name), value)
	return shown
}

func (s screen) hide(at leaf, value any) (shown any, hid bool) {
	switch v := value.(type) {
	case map[string]any:
		members := make(map[string]any, len(v))
		for key, member := range v {
			// The keys at the top of a resource are its schema's.
			if at.name != "" && s.inKey(key) {
				return plain.Sensitive, true
			}
			shown, inMember := s.hide(at.below(key), member)
			members[key] = shown
			hid = hid || inMember
		}
		return members, hid
	case []any:
		elements := slices.Clone(v)
		for i, element := range v {
			shown, inElement := s.hide(at, element)
			elements[i] = shown
			hid = hid || inElement
		}
		return elements, hid
	}
	for l := range leaves(at, value) {
		if s.inLeaf(l) {
			return plain.Sensitive, true
		}
	}
	return value, false
}

// inKey asks for more evidence than inLeaf, as keys are the names of attributes and VMs.
func (s screen) inKey(key string) bool {
	s.wary = false
	if len(s.own)+len(s.sources) > 0 && !isDistinctive(key) {
		s.own, s.sources = nil, nil
	}
	return s.inLeaf(leaf{text: key})
}

func (s screen) inLeaf(l leaf) bool {
	if l.isPlace() {
		return s.own[l.text] || (s.wary && s.hasDistinctiveCopy(l))
	}
	return s.own[l.text] || s.hasCopy(l) || s.hasUnlikelySecret(l)
}

// hasDistinctiveCopy reports whether a copied secret is in l, and is none that a name would hold by chance.
func (s screen) hasDistinctiveCopy(l leaf) bool {
	distinctive := func(m report.Match) bool { return isDistinctive(l.text[m.Start:m.End]) }
	return slices.ContainsFunc(s.sources, func(copied *report.Masker) bool {
		return slices.ContainsFunc(copied.Find(l.text), distinctive)
	})
}

func (s screen) hasCopy(l leaf) bool {
	return slices.ContainsFunc(s.sources, func(copied *report.Masker) bool { return len(copied.Find(l.text)) > 0 })
}

// hasUnlikelySecret reports whether l holds a secret that chance would hardly have put there.
func (s screen) hasUnlikelySecret(l leaf) bool {
	return slices.ContainsFunc(s.masker.Find(l.text), func(m report.Match) bool {
		secret := l.text[m.Start:m.End]
		if m.Credential && isUnlikeAName(secret) {
			return true
		}
		return standsAlone(l.text, m) && (namesCredential(l.name) || (s.wary && isDistinctive(secret)))
	})
}

func isUnlikeAName(credential string) bool {
	if nameLike.MatchString(credential) {
		return len(credential) >= longCredential && !strings.Contains(credential, ".")
	}
	return len(credential) >= oddCredential && !isAddress(credential)
}

func isDistinctive(secret string) bool {
	return len(secret) >= distinctive && !oneWord.MatchString(secret) && !isAddress(secret)
}

// standsAlone reports whether a match is more than a part of a longer word or host name.
func standsAlone(text string, m report.Match) bool {
	joins := func(at, onward int) bool {
		return report.InWord(text, at) || (report.InWord(text, at+onward) && text[at] == '.')
	}
	return !joins(m.Start-1, -1) && !joins(m.End, 1)
}
