package config

import (
	"maps"

	"github.com/hashicorp/hcl/v2"
)

// unescape takes what is left of a body after meta, and lifts the content of its _ block into it: that is for the
// provider, even under a name that the language has taken. An override meets its base only once both are lifted.
func (d *decoder) unescape(body hcl.Body, meta *hcl.BodySchema) (hcl.Body, map[string]uses) {
	if l, ok := body.(*layered); ok {
		base, mentions := d.unescape(l.base, meta)
		over, newer := d.unescape(l.over, meta)
		maps.Copy(mentions, newer)
		return &layered{base: base, over: over}, mentions
	}
	content, rest, diags := body.PartialContent(schemaOf(nil, "_"))
	d.note(diags)
	mentions := usesOfBody(rest)
	delete(mentions, "_")
	for _, a := range meta.Attributes {
		delete(mentions, a.Name)
	}
	for _, b := range meta.Blocks {
		delete(mentions, b.Type)
	}
	for i, escaped := range content.Blocks {
		if i > 0 {
			d.fail(escaped.DefRange, "Duplicate _ block", "Merge it into the first.")
		}
		rest = hcl.MergeBodies([]hcl.Body{rest, escaped.Body})
		for name, more := range usesOfBody(escaped.Body) {
			u := mentions[name]
			u.add(more)
			mentions[name] = u
		}
	}
	return rest, mentions
}
