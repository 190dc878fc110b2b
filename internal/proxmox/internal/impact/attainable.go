package impact

import (
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

// Attainable returns a guest's configuration, but with what the guest has wherever it is already as near as
// the provider and Proxmox let it come. Otherwise every run would plan and write the same change again.
//
// first is the configuration as the plan saw it. During the apply that may have had
// unknown values, and what they turn out to be must not change the shape that was planned.
func Attainable(typ string, prior, config, first cty.Value) cty.Value {
	was, want := guest.Of(prior), guest.Of(config)
	if !was.Set() || !want.Set() {
		return config
	}
	m := mender{mends: mends[typ], guest: was}
	attained := m.block("", was, want, guest.Of(first))
	if typ == guest.ContainerType {
		return withHostname(was, attained)
	}
	return attained
}

type mender struct {
	mends map[string]mend
	guest guest.Value
}

// block mends one block, from the inside out. prefix is its key, with a dot.
func (m mender) block(prefix string, has, want, first guest.Value) cty.Value {
	if !has.Set() || !want.Set() {
		return want.Cty()
	}
	attributes := want.Cty().AsValueMap()
	for name, v := range attributes {
		key := prefix + name
		if isBlocks(v) && guest.Of(v).Set() && v.LengthInt() > 0 && m.looksInto(key) {
			v = m.blocks(key, has.Get(name).List(), guest.Of(v).List(), first.Get(name).List())
			attributes[name] = v
		}
		mend := m.mends[key]
		if mend == nil || !v.IsWhollyKnown() {
			continue
		}
		v = mend(place{has: has.Get(name), want: guest.Of(v), hasBlock: has, wantBlock: want, guest: m.guest})
		if planned := first.Get(name).Cty(); planned.IsWhollyKnown() || fits(planned, v) {
			attributes[name] = v
		}
	}
	return cty.ObjectVal(attributes)
}

func (m mender) looksInto(key string) bool {
	for inner := range m.mends {
		if strings.HasPrefix(inner, key) && inner != key {
			return true
		}
	}
	return false
}

func (m mender) blocks(key string, has, want, first []guest.Value) cty.Value {
	list := make([]cty.Value, len(want))
	for i, block := range want {
		list[i] = m.block(key+".", counterpart(has, i, block), block, nth(first, i))
	}
	return cty.ListVal(list)
}

// counterpart returns the block that stands where the ith of another list does. A VM's disks go by interface.
func counterpart(list []guest.Value, i int, block guest.Value) guest.Value {
	if isDisk(block) {
		iface := block.Get("interface").Text()
		i = slices.IndexFunc(list, func(other guest.Value) bool { return other.Get("interface").Text() == iface })
	}
	return nth(list, i)
}

func isDisk(block guest.Value) bool {
	t := block.Cty().Type()
	return t.IsObjectType() && t.HasAttribute("interface") && t.HasAttribute("ssd")
}

// fits reports whether a value that is partly unknown could turn out to be v.
func fits(partial, v cty.Value) bool {
	switch {
	case !partial.IsKnown():
		return true
	case partial.IsWhollyKnown() || v.IsNull():
		return partial.RawEquals(v)
	}
	return slices.EqualFunc(guest.Of(partial).List(), guest.Of(v).List(), func(a, b guest.Value) bool {
		return fits(a.Cty(), b.Cty())
	})
}
