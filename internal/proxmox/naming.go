package proxmox

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
)

// TemplateArgument is the argument that makes a guest a template.
const TemplateArgument = "template"

// Naming is what tells whether a guest is a host's.
type Naming struct {
	Name     string // a container's hostname
	Unknown  bool   // only the apply knows the name
	Template bool
}

// LabelledHost returns the host that a guest's address names, as web--105 does, or "" if the guest goes by its name.
func LabelledHost(a addr.Instance) string { return guest.LabelledHost(a) }

// Label returns the label of the block for a name, or for NAME--VMID.
func Label(name string) string { return guest.Label(name) }

// NamingShape returns the arguments that NamingOf reads.
func NamingShape(r addr.Resource) eval.Shape {
	if r.Type == guest.ContainerType {
		return eval.Shape{"initialization": {"hostname": nil}, TemplateArgument: nil}
	}
	return eval.Shape{"name": nil, TemplateArgument: nil}
}

// IgnoresName reports whether ignore_changes keeps a block's name from reaching a guest that exists.
func IgnoresName(block *config.Resource) bool {
	name := cty.GetAttrPath("name")
	if block.Addr.Type == guest.ContainerType {
		name = cty.GetAttrPath("initialization").IndexInt(0).GetAttr("hostname")
	}
	return block.IgnoreAll || slices.ContainsFunc(block.Ignore, name.HasPrefix)
}

// NamingOf reads a guest's stored value, or its arguments in the types that they were written in.
func NamingOf(r addr.Resource, v cty.Value) Naming {
	v, _ = v.UnmarkDeep()
	value := guest.Of(v)
	name := value.Get("name")
	if r.Type == guest.ContainerType {
		name = value.Get("initialization", "hostname")
	}
	n := Naming{Unknown: name.Unknown()}
	if text, err := convert.Convert(name.Cty(), cty.String); err == nil {
		n.Name = guest.Of(text).Text()
	}
	if flag, err := convert.Convert(value.Get(TemplateArgument).Cty(), cty.Bool); err == nil {
		n.Template = guest.Of(flag).Bool()
	}
	return n
}
