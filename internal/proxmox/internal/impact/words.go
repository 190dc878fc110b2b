package impact

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

const (
	// A reason describes a longer text and never cuts it, since a secret that was cut can't be masked.
	maxValue = 160
	hidden   = "(sensitive)"
	notKnown = "(known after apply)"
)

// secrets are paths without their positions. Blocks shift between a state and
// a plan, so what is secret in one block is kept secret in its siblings.
type secrets [][]string

func secretsOf(paths []cty.Path) secrets {
	all := make(secrets, len(paths))
	for i, path := range paths {
		for _, step := range path {
			switch step := step.(type) {
			case cty.GetAttrStep:
				all[i] = append(all[i], step.Name)
			case cty.IndexStep:
				if key := guest.Of(step.Key).Text(); key != "" {
					all[i] = append(all[i], key)
				}
			}
		}
	}
	return all
}

// covers reports whether all that lies at names is secret.
func (s secrets) covers(names []string) bool {
	return slices.ContainsFunc(s, func(p []string) bool {
		return len(p) <= len(names) && slices.Equal(p, names[:len(p)])
	})
}

// touches reports whether any of what lies at names is secret.
func (s secrets) touches(names ...string) bool {
	return slices.ContainsFunc(s, func(p []string) bool {
		n := min(len(p), len(names))
		return slices.Equal(p[:n], names[:n])
	})
}

// show returns the value that lies at names, for a reason.
func (s secrets) show(v guest.Value, names ...string) string {
	if s.touches(names...) {
		return hidden
	}
	return spell(v)
}

func spell(v guest.Value) string {
	c := v.Cty()
	switch {
	case v.Unknown():
		return notKnown
	case !v.Set():
		return "none"
	case c.Type() == cty.String:
		return spellText(c.AsString())
	case c.Type() == cty.Number:
		return c.AsBigFloat().Text('f', -1)
	case c.Type() == cty.Bool:
		return strconv.FormatBool(c.True())
	case !c.CanIterateElements():
		return "(" + c.Type().FriendlyName() + ")"
	}
	keyed := c.Type().IsMapType() || c.Type().IsObjectType()
	var parts []string
	for key, element := range c.Elements() {
		part := spell(guest.Of(element))
		if !keyed {
			parts = append(parts, part)
		} else if !element.IsNull() {
			parts = append(parts, spell(guest.Of(key))+"="+part)
		}
	}
	if keyed {
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func spellText(s string) string {
	switch {
	case len(s) > maxValue || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Sprintf("(text of %d bytes)", len(s))
	case s == "" || strings.Contains(s, " "):
		return `"` + s + `"`
	}
	return s
}

// reason returns a difference with its values as they may be shown.
func (s secrets) reason(d *difference) review.Reason {
	switch {
	case d.added():
		return review.Reason{Kind: review.Added, Subject: d.label, Details: s.summary(d, d.after)}
	case d.removed() && d.way == detach:
		return review.Reason{Kind: review.Detached, Subject: d.label, Details: s.summary(d, d.before)}
	case d.removed():
		return review.Reason{Kind: review.Removed, Subject: d.label, Details: s.summary(d, d.before)}
	}
	r := review.Reason{Subject: d.label, Before: s.show(d.before, d.names...), After: s.show(d.after, d.names...)}
	if r.Before != r.After && d.key() == "disk.size" && d.before.Set() && d.after.Set() {
		r.Subject = strings.TrimSuffix(r.Subject, ".size")
		r.Before, r.After = r.Before+"G", r.After+"G"
	}
	return r
}

func setting(subject, value string) review.Reason {
	return review.Reason{Kind: review.Setting, Subject: subject, After: value, Planned: true}
}

// summary names a device by what tells it from others.
func (s secrets) summary(d *difference, block guest.Value) []string {
	var parts []string
	telling := []string{"size", "datastore_id", "volume", "bridge", "vlan_id", "path", "mapping", "host", "id"}
	for _, name := range telling {
		if v := block.Get(name); v.Set() && !blank(v) {
			part := s.show(v, append(slices.Clip(d.names), name)...)
			if name == "size" && d.key() == "disk" {
				part += "G"
			} else if name == "vlan_id" {
				part = "VLAN " + part
			}
			parts = append(parts, part)
		}
	}
	return parts
}

func (s secrets) reasons(list []*difference) []review.Reason {
	lines := make([]review.Reason, len(list))
	for i, d := range list {
		lines[i] = s.reason(d)
		lines[i].Planned, lines[i].Harmless = true, d.harmless()
	}
	return lines
}

// outline describes a whole guest in a few lines.
func (s secrets) outline(g guest.Guest) []review.Reason {
	var lines []review.Reason
	keys := []string{"node_name", "vm_id", "cpu.cores", "memory.dedicated", "initialization.ip_config.ipv4.address"}
	for _, key := range keys {
		names := strings.Split(key, ".")
		if v := g.Value.Get(names...); v.Set() && !blank(v) {
			label, ok := labels[key]
			if !ok {
				label = key
			}
			lines = append(lines, setting(label, s.show(v, names...)))
		}
	}
	for _, d := range g.Disks {
		switch {
		case s.touches("disk", "interface") || s.touches("disk", "size") || s.touches("mount_point", "size"):
			return append(lines, setting("disks", hidden))
		case d.Interface != "" && d.SizeGB > 0:
			lines = append(lines, setting(d.Interface, strconv.Itoa(d.SizeGB)+"G"))
		}
	}
	return lines
}

// arguments describes any other resource by what its configuration sets.
func (s secrets) arguments(config cty.Value) []review.Reason {
	var lines []review.Reason
	v := guest.Of(config)
	for _, name := range v.Names() {
		if argument := v.Get(name); !blank(argument) {
			lines = append(lines, setting(name, s.show(argument, name)))
		}
	}
	return lines
}
