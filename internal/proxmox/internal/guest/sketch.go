package guest

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// scalars gives the type of each argument that may be written as another, as a VMID is in "10${count.index}".
var scalars = map[string]cty.Type{
	"vm_id": cty.Number, "id": cty.Number, "source_vm_id": cty.Number, "vlan_id": cty.Number, "tag": cty.Number,
	"size": cty.Number, "size_gb": cty.Number, "name": cty.String, "hostname": cty.String,
	"template": cty.Bool, "started": cty.Bool, "enabled": cty.Bool, "disconnected": cty.Bool,
}

// defaultBridge is where the provider puts a card that names none.
const defaultBridge = "vmbr0"

// Sketched returns the guest that some of a block's arguments describe, which were evaluated with no schema.
func Sketched(typ string, v cty.Value) Guest {
	g := Read(typ, rewrite("", v, func(name string, leaf cty.Value) cty.Value {
		if want, ok := scalars[name]; ok {
			if converted, err := convert.Convert(leaf, want); err == nil {
				return converted
			}
		}
		return leaf
	}))
	for i, card := range g.Value.Get(g.CardBlock()).List() {
		if bridge := card.Get("bridge"); !bridge.Set() && !bridge.Unknown() && !IsKeyed(typ) {
			g.NICs[i].Bridge = defaultBridge
		}
	}
	return g
}

// rewrite returns v with each string, number and bool put through change, which is told its attribute's name.
// A collection's marks pass to its elements, and it becomes a tuple or an object, so that they may differ in type.
func rewrite(name string, v cty.Value, change func(name string, leaf cty.Value) cty.Value) cty.Value {
	bare, marks := v.Unmark()
	switch t := bare.Type(); {
	case !bare.IsKnown() || bare.IsNull():
		return v
	case t.IsPrimitiveType():
		return change(name, v)
	case t.IsObjectType() || t.IsMapType():
		members := map[string]cty.Value{}
		for key, member := range bare.Elements() {
			members[key.AsString()] = rewrite(key.AsString(), member.WithMarks(marks), change)
		}
		return cty.ObjectVal(members)
	}
	var elements []cty.Value
	for _, element := range bare.Elements() {
		elements = append(elements, rewrite(name, element.WithMarks(marks), change))
	}
	return cty.TupleVal(elements)
}

// described names the attributes that a play is told of, but needs none of to find the guest.
var described = []string{"tags", "network_device", "network_interface", "network", "disk", "mount_point"}

// WithoutSecrets returns a value in which each marked part of a guest's tags, cards and disks is unknown.
// Its name, node, VMID and addresses stay even if they are marked, since they are how a play finds it.
func WithoutSecrets(v cty.Value) cty.Value {
	bare, marks := v.Unmark()
	if !Of(bare).Set() || !bare.Type().IsObjectType() || bare.LengthInt() == 0 {
		return v
	}
	attributes := bare.AsValueMap()
	for _, name := range described {
		if part, ok := attributes[name]; ok && part.WithMarks(marks).ContainsMarked() {
			attributes[name] = rewrite(name, part.WithMarks(marks), func(_ string, leaf cty.Value) cty.Value {
				if leaf.IsMarked() {
					return cty.UnknownVal(leaf.Type())
				}
				return leaf
			})
		}
	}
	return cty.ObjectVal(attributes)
}
