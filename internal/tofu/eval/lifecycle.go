package eval

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// This file evaluates what a resource block says of its objects' beginning and end.

// PreventsDestroy evaluates i's prevent_destroy. It need be known only if the object is to be destroyed.
func (i *Instance) PreventsDestroy() (cty.Value, error) {
	e := i.Block.PreventDestroy
	if e == nil {
		return cty.False, nil
	}
	v, err := i.scope.value(e, repetition{subject: i.Addr}, i.cell)
	if err != nil {
		return cty.False, err
	}
	v, err = convert.Convert(v, cty.Bool)
	if err != nil || v.IsMarked() {
		return cty.False, About(i.Addr.String(), fault.Config(e.Range(), "Invalid prevent_destroy",
			"It must be true or false, and neither sensitive nor ephemeral."))
	}
	return v, nil
}

// PullProvisioners makes i depend on what the provisioners of its create use, whether or not they will run.
func (i *Instance) PullProvisioners() error {
	refs := i.Block.CreateRefs()
	if len(refs) == 0 {
		return nil
	}
	each := i.each
	each.self = cty.DynamicVal
	_, err := i.scope.context(refs, each, i.cell)
	return err
}

// Provisioner returns the arguments of one of the provisioners of i's create, with their marks.
func (i *Instance) Provisioner(p *config.Provisioner, d Decoder, self cty.Value) (cty.Value, error) {
	each := i.each
	each.self = self
	return i.scope.decode(p.Range, p.Body, d, each, i.cell)
}

// DestroyProvisioner is like Instance.Provisioner, for an object that the configuration may no longer have.
// m is the module that the provisioner is written in.
func (s *Scope) DestroyProvisioner(
	m *config.Module, at addr.Instance, p *config.Provisioner, d Decoder, self cty.Value,
) (cty.Value, error) {
	for _, ref := range p.Body.Refs {
		_, counted := at.Key.AsInt()
		_, named := at.Key.AsString()
		if ref.Kind == config.RefCount && !counted || ref.Kind == config.RefEach && !named {
			return cty.DynamicVal, About(at.String(), fault.Config(ref.Range, "Invalid reference",
				"%s.%s has no meaning for this object.", ref.Root, ref.Name))
		}
	}
	each := repetition{key: at.Key, self: self, subject: at}
	return s.former(m, at.Module).decode(p.Range, p.Body, d, each, &cell{})
}

// former returns a scope for the instance of m on the way to an address, which may have left the configuration.
// It has its parents, since a function's provider may be theirs. Call it on the root.
func (s *Scope) former(m *config.Module, towards addr.Module) *Scope {
	if m.Call == nil {
		return s
	}
	at := towards[:len(m.Path)]
	return &Scope{
		Addr: at, Module: m, evaluator: s.evaluator, parent: s.former(m.Call.Module, at),
		each: repetition{key: at[len(at)-1].Key, value: cty.DynamicVal, subject: at},
	}
}
