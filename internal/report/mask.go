package report

import (
	"encoding/json"
	"fmt"
	"iter"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plain"
)

// A secret is masked wherever it appears if it has longSecret bytes, and as a
// whole word if it has shortSecret. One that is shorter still would be found in
// any text, so it is masked only where a password stands.
const (
	longSecret  = 8
	shortSecret = 4
)

// Masker takes secrets out of text that people read. It is not for data that a play or a script
// uses, where a secret may occur by chance in an address or a name: package secrets decides on that.
//
// The zero Masker knows no secret. It is safe for concurrent use, and its cost
// does not grow with the number of secrets.
type Masker struct {
	mu      sync.RWMutex
	byStart map[string][]needle // by their first shortSecret bytes
	tiny    []needle
	known   map[string]bool // each form, and whether it is a credential's
}

// needle is a text to look for. Its first lead and last trail bytes only locate the secret, and stay.
type needle struct {
	text        string
	lead, trail int
	wholeWord   bool
}

// Match is a secret that was found in a text.
type Match struct {
	Start, End int
	Credential bool // it was given to Add
}

// Add teaches m credentials, such as passwords and tokens, in each form in which a message may quote them.
func (m *Masker) Add(credentials ...string) { m.add(credentials, true) }

// AddSensitive is Add for values that are only known to be sensitive, such as the host beside a password.
func (m *Masker) AddSensitive(values ...string) { m.add(values, false) }

func (m *Masker) add(secrets []string, credentials bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil {
		m.known = map[string]bool{}
		m.byStart = map[string][]needle{}
	}
	for _, secret := range secrets {
		for _, form := range forms(secret) {
			wasCredential, known := m.known[form]
			m.known[form] = wasCredential || credentials
			switch {
			case known || form == "":
			case len(form) < shortSecret:
				m.tiny = append(m.tiny, needle{text: ":" + form + "@", lead: 1, trail: 1})
				m.tiny = append(m.tiny, needle{text: "password=" + form, lead: len("password=")})
			default:
				// 192.0.2.1 is no part of 192.0.2.11, and a mask there would only give it away.
				n := needle{text: form, wholeWord: len(form) < longSecret || net.ParseIP(form) != nil}
				m.byStart[form[:shortSecret]] = append(m.byStart[form[:shortSecret]], n)
			}
		}
	}
}

// forms returns a secret, the parts of it that are secrets in themselves, and each of those escaped.
func forms(secret string) []string {
	parts := []string{secret, strings.TrimSpace(secret)}
	// A Proxmox token is USER@REALM!NAME=SECRET.
	if id, rest, ok := strings.Cut(secret, "="); ok && strings.Contains(id, "!") {
		parts = append(parts, strings.TrimSpace(rest))
	}
	// A log relays a key one line at a time.
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= 2*longSecret {
			parts = append(parts, line)
		}
	}
	var out []string
	for _, s := range slices.Compact(parts) {
		asJSON, _ := json.Marshal(s) // a string always encodes
		out = append(out, s, unquoted(string(asJSON)), unquoted(strconv.Quote(s)))
		out = append(out, url.QueryEscape(s), url.PathEscape(s), url.User(s).String())
	}
	return out
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

// Find returns the secrets in s, from left to right. They may overlap.
func (m *Masker) Find(s string) []Match {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var found []Match
	for at := range len(s) {
		for n := range m.needlesFor(s[at:]) {
			if n.matches(s, at) {
				start, end := at+n.lead, at+len(n.text)-n.trail
				found = append(found, Match{start, end, m.known[s[start:end]]})
			}
		}
	}
	return found
}

// needlesFor yields the needles that s may start with.
func (m *Masker) needlesFor(s string) iter.Seq[needle] {
	return func(yield func(needle) bool) {
		for _, needles := range [...][]needle{m.byStart[s[:min(len(s), shortSecret)]], m.tiny} {
			for _, n := range needles {
				if !yield(n) {
					return
				}
			}
		}
	}
}

func (n needle) matches(s string, at int) bool {
	if !strings.HasPrefix(s[at:], n.text) {
		return false
	}
	return !n.wholeWord || (!InWord(s, at-1) && !InWord(s, at+len(n.text)))
}

// InWord reports whether s has a byte at this position, and it is one that a word or a name is made of.
func InWord(s string, at int) bool {
	if at < 0 || at >= len(s) {
		return false
	}
	c := s[at]
	return c == '_' || c == '-' || ('0' <= c && c <= '9') || ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z')
}

// Text returns s without the secrets that m knows. Secrets that overlap become one mask.
func (m *Masker) Text(s string) string {
	var out strings.Builder
	done := 0 // all before it is written or masked
	for _, secret := range m.Find(s) {
		if secret.Start >= done {
			out.WriteString(s[done:secret.Start] + plain.Sensitive)
		}
		done = max(done, secret.End)
	}
	return out.String() + s[done:]
}

// Result masks the sentences in r, and leaves its data as it is: names, addresses,
// facts, outputs and values. Details count as sentences. Faults are copied, never changed in place.
func (m *Masker) Result(r *Result) {
	r.Msg = m.Text(r.Msg)
	r.Diff = m.Text(r.Diff)
	r.Table = m.texts(r.Table)
	r.Warnings = m.texts(r.Warnings)
	for name, h := range r.Hosts {
		h.Msg = m.Text(h.Msg)
		r.Hosts[name] = h
	}
	for i := range r.Changes {
		c := &r.Changes[i]
		c.Reasons = m.texts(c.Reasons)
		c.Details = m.details(c.Details)
		c.Notes, c.briefNotes = m.texts(c.Notes), m.texts(c.briefNotes)
	}
	r.Errors = slices.Clone(r.Errors)
	for i, f := range r.Errors {
		r.Errors[i] = &fault.Fault{
			Summary: m.Text(f.Summary), Detail: m.Text(f.Detail), Next: m.Text(f.Next), Blame: f.Blame,
			Place: fault.Place{File: m.Text(f.File), Line: f.Line}, Address: f.Address, VM: f.VM, Cause: f.Cause,
		}
	}
}

func (m *Masker) texts(list []string) []string {
	out := slices.Clone(list)
	for i := range out {
		out[i] = m.Text(out[i])
	}
	return out
}

func (m *Masker) details(list []Detail) []Detail {
	out := slices.Clone(list)
	for i := range out {
		d := &out[i]
		d.Attribute, d.Note = m.Text(d.Attribute), m.Text(d.Note)
		d.Before, d.After = m.value(d.Before), m.value(d.After)
	}
	return out
}

// value returns a copy of a plain value, masked wherever its text would be.
func (m *Masker) value(value any) any {
	switch v := value.(type) {
	case nil, bool:
		return v
	case string:
		return m.Text(v)
	case []any:
		elements := make([]any, len(v))
		for i, element := range v {
			elements[i] = m.value(element)
		}
		return elements
	case map[string]any:
		members := make(map[string]any, len(v))
		for key, member := range v {
			members[m.Text(key)] = m.value(member)
		}
		return members
	}
	if len(m.Find(fmt.Sprint(value))) > 0 {
		return plain.Sensitive
	}
	return value
}
