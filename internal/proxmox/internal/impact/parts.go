package impact

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

// Parts are attributes of a guest, and whole lists of blocks, by path: cpu[0].cores, disk[scsi0].speed.
type Parts map[string]cty.Value

// Differing returns the smallest parts in which two values of a guest differ, as after has them.
// Disks that only one side has are left out.
func Differing(before, after cty.Value) Parts {
	has, found := PartsOf(before), Parts{}
	rewrite("", after, func(path string, v cty.Value) (cty.Value, bool) {
		was, paired := has[path]
		switch {
		case !paired, was.RawEquals(v), blank(guest.Of(was)) && blank(guest.Of(v)):
			return v, true
		case isBlocks(v) && v.IsKnown() && (path == "disk" || len(guest.Of(was).List()) == len(guest.Of(v).List())):
			return v, false
		}
		found[path] = v
		return v, true
	})
	return found
}

// PartsOf returns every part of a guest's value.
func PartsOf(v cty.Value) Parts {
	all := Parts{}
	rewrite("", v, func(path string, part cty.Value) (cty.Value, bool) {
		all[path] = part
		return part, false
	})
	return all
}

// Overlap reports whether a path is that of one of these parts, lies in one or holds one.
func (p Parts) Overlap(path string) bool {
	for own := range p {
		if own == path || strings.HasPrefix(own, path+"[") || strings.HasPrefix(path, own+"[") {
			return true
		}
	}
	return false
}

// From returns the same parts of a guest's value.
func (p Parts) From(v cty.Value) Parts {
	if len(p) == 0 {
		return nil
	}
	all := PartsOf(v)
	maps.DeleteFunc(all, func(path string, _ cty.Value) bool {
		_, wanted := p[path]
		return !wanted
	})
	return all
}

// Into returns a guest's value with these parts in place of its own.
func (p Parts) Into(v cty.Value) cty.Value {
	if len(p) == 0 {
		return v
	}
	return rewrite("", v, func(path string, own cty.Value) (cty.Value, bool) {
		if part, ok := p[path]; ok {
			return part, true
		}
		return own, false
	})
}

// rewrite returns a block with what visit makes of each part, from the outside in, until visit is done with it.
func rewrite(prefix string, block cty.Value, visit func(path string, v cty.Value) (_ cty.Value, done bool)) cty.Value {
	if !guest.Of(block).Set() {
		return block
	}
	attributes := block.AsValueMap()
	for name, own := range attributes {
		v, done := visit(prefix+name, own)
		if list := guest.Of(v).List(); !done && isBlocks(v) && len(list) > 0 {
			inner := make([]cty.Value, len(list))
			for i, one := range list {
				inner[i] = rewrite(prefix+name+"["+indexOf(i, one)+"].", one.Cty(), visit)
			}
			v = cty.ListVal(inner)
		}
		attributes[name] = v
	}
	return cty.ObjectVal(attributes)
}

func indexOf(i int, block guest.Value) string {
	if isDisk(block) {
		return cmp.Or(block.Get("interface").Text(), strconv.Itoa(i))
	}
	return strconv.Itoa(i)
}

// Canonical returns a part as text that leaves out what the provider does not tell apart, such as null and "".
func Canonical(part cty.Value) string {
	switch v := guest.Of(part); {
	case blank(v) || v.Unknown():
		return ""
	case part.Type() == cty.String:
		return strconv.Quote(part.AsString())
	case part.Type() == cty.Number:
		return part.AsBigFloat().Text('g', 15) // a number from the provider has only a float's precision
	case part.Type() == cty.Bool:
		return "true"
	}
	var elements []string
	for key, element := range part.Elements() {
		if text := Canonical(element); text != "" {
			elements = append(elements, Canonical(key)+"="+text)
		} else if key.Type() != cty.String {
			elements = append(elements, "-")
		}
	}
	return "{" + strings.Join(elements, ",") + "}"
}
