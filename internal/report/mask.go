package report

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"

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

// Masker takes secrets out of text. The zero Masker knows none. It is safe for
// concurrent use, and its cost does not grow with the number of secrets.
type Masker struct {
	mu      sync.RWMutex
	byStart map[string][]needle // by their first shortSecret bytes
	tiny    []needle
	known   map[string]bool
}

// needle is a text to look for. Its first lead and last trail bytes only locate the secret, and stay.
type needle struct {
	text        string
	lead, trail int
}

// Add teaches m secrets, in each form in which a message may quote them.
func (m *Masker) Add(secrets ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil {
		m.known, m.byStart = map[string]bool{"": true}, map[string][]needle{}
	}
	for _, secret := range secrets {
		for _, form := range forms(secret) {
			if m.known[form] {
				continue
			}
			m.known[form] = true
			if len(form) < shortSecret {
				m.tiny = append(m.tiny, needle{":" + form + "@", 1, 1}, needle{"password=" + form, len("password="), 0})
			} else {
				m.byStart[form[:shortSecret]] = append(m.byStart[form[:shortSecret]], needle{text: form})
			}
		}
	}
}

// AddValue teaches m every string in v that is marked, or lies within something marked.
func (m *Masker) AddValue(v cty.Value) {
	if v == cty.NilVal {
		return
	}
	for _, part := range cty.DeepValues(v) {
		if !part.IsMarked() {
			continue
		}
		part, _ = part.UnmarkDeep()
		for _, leaf := range cty.DeepValues(part) {
			if leaf.Type() == cty.String && leaf.IsKnown() && !leaf.IsNull() {
				m.Add(leaf.AsString())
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
		asGo := strconv.Quote(s)
		out = append(out, s, url.QueryEscape(s), url.PathEscape(s), url.User(s).String(), string(asJSON[1:len(asJSON)-1]), asGo[1:len(asGo)-1])
	}
	return out
}

// Text returns s without the secrets that m knows. Secrets that overlap become one mask.
func (m *Masker) Text(s string) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var out strings.Builder
	done := 0 // all before it is written or masked
	try := func(at int, needles []needle) {
		for _, n := range needles {
			if !n.matches(s, at) {
				continue
			}
			if start := at + n.lead; start >= done {
				out.WriteString(s[done:start] + plain.Sensitive)
			}
			done = max(done, at+len(n.text)-n.trail)
		}
	}
	for at := range len(s) {
		if at+shortSecret <= len(s) {
			try(at, m.byStart[s[at:at+shortSecret]])
		}
		try(at, m.tiny)
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

func (n needle) matches(s string, at int) bool {
	if !strings.HasPrefix(s[at:], n.text) {
		return false
	}
	if n.lead > 0 || len(n.text) >= longSecret {
		return true
	}
	return !inWord(s, at-1) && !inWord(s, at+len(n.text))
}

func inWord(s string, at int) bool {
	if at < 0 || at >= len(s) {
		return false
	}
	c := s[at]
	return c == '_' || c == '-' || ('0' <= c && c <= '9') || ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z')
}

// Result masks all the text in r. The names of hosts and VMs stay, since a play
// finds its facts by them. Faults and values are copied, never changed in place.
func (m *Masker) Result(r *Result) {
	r.Msg, r.Diff, r.Warnings = m.Text(r.Msg), m.Text(r.Diff), m.texts(r.Warnings)
	r.Table, r.Outputs = m.texts(r.Table), m.object(r.Outputs)
	for name, facts := range r.VMs {
		r.VMs[name] = m.object(facts)
	}
	for name, h := range r.Hosts {
		h.Msg = m.Text(h.Msg)
		r.Hosts[name] = h
	}
	for i := range r.Changes {
		c := &r.Changes[i]
		c.Reasons, c.Notes = m.texts(c.Reasons), m.texts(c.Notes)
		c.Before, c.After = m.Value(c.Before), m.Value(c.After)
	}
	r.Errors = slices.Clone(r.Errors)
	for i, f := range r.Errors {
		r.Errors[i] = &fault.Fault{
			Summary: m.Text(f.Summary), Detail: m.Text(f.Detail), Next: m.Text(f.Next), Blame: f.Blame,
			Place: fault.Place{File: m.Text(f.File), Line: f.Line}, Address: f.Address, VM: f.VM, Cause: f.Cause,
		}
	}
}

// Value returns a copy of a plain value with its strings masked.
func (m *Masker) Value(v any) any {
	switch v := v.(type) {
	case string:
		return m.Text(v)
	case []string:
		return m.texts(v)
	case map[string]any:
		return m.object(v)
	case []any:
		out := slices.Clone(v)
		for i := range out {
			out[i] = m.Value(out[i])
		}
		return out
	}
	return v
}

func (m *Masker) object(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}
	out := make(map[string]any, len(object))
	for name, v := range object {
		out[name] = m.Value(v)
	}
	return out
}

func (m *Masker) texts(list []string) []string {
	out := slices.Clone(list)
	for i := range out {
		out[i] = m.Text(out[i])
	}
	return out
}
