package engine

import (
	"context"
	"encoding/json"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/provider"
)

// importOf returns the import block that aims at i, or nil.
func (w *Work) importOf(i *eval.Instance) (*eval.Import, error) {
	var found *eval.Import
	for _, block := range i.Block.Imports {
		imports, err := w.root.Imports(block)
		if err != nil {
			return nil, err
		}
		for _, imp := range imports {
			if !imp.To.Equal(i.Addr) {
				continue
			}
			if found != nil {
				return nil, fault.Config(imp.Range, "Duplicate import",
					"%s is also imported at %s.", i.Addr, fault.At(found.Range)).
					Then("Remove one of them.")
			}
			found = &imp
		}
	}
	return found, nil
}

// checkImports refuses an import into an instance that the configuration lacks.
func (w *Work) checkImports() error {
	var faults fault.List
	for _, block := range w.engine.Program.Config.Root.Imports {
		imports, err := w.root.Imports(block)
		faults.Add(err)
		for _, imp := range imports {
			if i, err := w.root.Instance(imp.To); i == nil && err == nil {
				faults.Add(fault.Config(imp.Range, "Import has no instance", "The configuration has no %s.", imp.To).
					Then("Correct the key."))
			}
		}
	}
	return faults.Err()
}

// importObject returns the object that an import block names, and what to call its id.
func (w *Work) importObject(ctx context.Context, it *item, imp *eval.Import) (provider.Object, string, error) {
	var found provider.Object
	var err error
	id, what := imp.ID, "id"
	if id != "" {
		found, err = w.remote(it).Import(ctx, id)
	} else {
		identity, invalid := identityOf(ctx, it, imp)
		if invalid != nil {
			return found, "", invalid
		}
		text, _ := json.Marshal(plain.Value(identity)) // Plain data always encodes.
		id, what = string(text), "identity"
		found, err = w.remote(it).importIdentity(ctx, identity)
	}
	if err != nil || found.Value.IsNull() {
		return found, "", append(fault.List{fault.Config(imp.Range, "Cannot import",
			"The provider gave no object for the %s %q.", what, id).
			Then("Correct the %s, or remove the import block.", what)}, fault.All(err)...).Err()
	}
	return found, id, nil
}

// identityOf returns an import block's identity as the provider takes it.
func identityOf(ctx context.Context, it *item, imp *eval.Import) (cty.Value, error) {
	typ := it.Addr.Resource.Type
	block, err := it.link.Identity(ctx, typ)
	if err != nil {
		return cty.NilVal, err
	}
	if block == nil {
		return cty.NilVal, fault.Config(imp.Range, "Invalid import identity", "The type %s has no identity.", typ).
			Then("Import it by its id.")
	}
	var optional []string
	for name, a := range block.Attributes {
		if a.Optional {
			optional = append(optional, name)
		}
	}
	identity, err := convert.Convert(imp.Identity, cty.ObjectWithOptionalAttrs(block.Type().AttributeTypes(), optional))
	if err != nil {
		return cty.NilVal, fault.Config(imp.Range, "Invalid import identity", "It does not fit %s: %v.", typ, err)
	}
	return identity, nil
}

func (r *Remote) importIdentity(ctx context.Context, identity cty.Value) (provider.Object, error) {
	ctx, cancel := withReadLimit(ctx)
	defer cancel()
	found, warnings, err := r.link.ImportIdentity(ctx, r.Addr.Resource.Type, identity)
	r.warnAll(warnings)
	if err == nil {
		found.Value = change.Normalize(r.Schema, found.Value)
	}
	return found, explainTimeout(ctx, err)
}
