package engine

import (
	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/eval"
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
