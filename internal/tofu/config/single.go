package config

import "fleet.vms/internal/fault"

// ParseResource reads a text that holds one resource block and is in no configuration yet.
// The block is not linked: it has neither a Binding nor Dependencies.
func ParseResource(src []byte, name string) (*Resource, error) {
	body, err := Parse(src, name)
	if err != nil {
		return nil, err
	}
	content, diags := body.Content(fileSchema)
	if diags.HasErrors() {
		return nil, fault.FromHCL(diags)
	}
	m := &Module{}
	if err := decodeModule(m, content.Blocks); err != nil {
		return nil, err
	}
	if len(m.Resources) != 1 {
		return nil, fault.New(fault.Configuration, "Not one resource", "%s has %d.", name, len(m.Resources))
	}
	return m.SortedResources()[0], nil
}
