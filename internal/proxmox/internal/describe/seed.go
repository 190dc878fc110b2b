package describe

import (
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/schema"
)

type attributes = map[string]cty.Value

// inner returns the schema of the blocks of one name, or nil if that is no list of blocks.
// The provider declares a VM's cards as an attribute, whose schema says nothing but their type.
func inner(b *schema.Block, name string) *schema.Block {
	if nested := b.Blocks[name]; nested != nil && nested.Nesting == schema.List {
		return nested.Block
	}
	a := b.Attributes[name]
	if a == nil || !a.Type.IsListType() || !a.Type.ElementType().IsObjectType() {
		return nil
	}
	block := &schema.Block{Attributes: map[string]*schema.Attribute{}}
	for field, typ := range a.Type.ElementType().AttributeTypes() {
		block.Attributes[field] = &schema.Attribute{Type: typ, Optional: true}
	}
	return block
}

// Probe returns a configuration with one block of every kind, and only their required arguments.
// A schema has no defaults, but the provider's plan for this has them all.
func Probe(b *schema.Block) cty.Value {
	values := b.Empty().AsValueMap()
	for name := range values {
		a := b.Attributes[name]
		switch nested := inner(b, name); {
		case nested != nil:
			values[name] = cty.ListVal([]cty.Value{Probe(nested)})
		case a != nil && a.Required:
			values[name] = cty.UnknownVal(a.Type)
		}
	}
	return cty.ObjectVal(values)
}

// with returns an object with some attributes replaced. It passes over those that this release of the provider lacks.
func with(object cty.Value, changes attributes) cty.Value {
	all := object.AsValueMap()
	for name, v := range changes {
		if _, has := all[name]; has {
			all[name] = v
		}
	}
	return cty.ObjectVal(all)
}

// silentAgentTimeout replaces the 15 minutes for which each plan of tofu's would wait.
const silentAgentTimeout = "10s"

// Seed returns the value from which the provider is to read a guest. defaults is its plan for Probe.
// The provider's own import starts from nothing, and so misses all that a read only fills in where it is asked.
func Seed(b *schema.Block, defaults cty.Value, s Source) cty.Value {
	defaults = cty.UnknownAsNull(defaults)
	values := defaults.AsValueMap()
	for name := range values {
		if inner(b, name) != nil {
			values[name] = cty.ListValEmpty(values[name].Type().ElementType())
		}
	}
	set := attributes{
		"id": cty.StringVal(strconv.Itoa(s.VMID)), "vm_id": cty.NumberIntVal(int64(s.VMID)),
		"node_name": cty.StringVal(s.Node),
	}
	if s.Container {
		return with(cty.ObjectVal(values), set)
	}
	set["migrate"] = cty.True                   // Without it, another node_name means a new, blank VM.
	set["scsi_hardware"] = cty.StringVal("lsi") // Proxmox's default, which the read leaves as it is

	// With no agent, the provider would cut its power for each restart. These timeouts give it a guest.Grace.
	if !s.hasAgent() {
		set["timeout_shutdown_vm"], set["timeout_stop_vm"] = cty.NumberIntVal(300), cty.NumberIntVal(420)
	}
	for name, list := range vmBlocks(s) {
		var blocks []cty.Value
		for _, own := range list {
			blocks = append(blocks, with(guest.Of(defaults).Get(name).List()[0].Cty(), own))
		}
		set[name] = cty.ListVal(blocks)
	}
	return with(cty.ObjectVal(values), set)
}

// vmBlocks returns the blocks that the read would leave out or get wrong unless it is given them.
func vmBlocks(s Source) map[string][]attributes {
	blocks := map[string][]attributes{}
	for _, key := range s.disks() {
		// The read keeps this size for a disk of less than 1 GB, where the provider would refuse its own 0.
		blocks["disk"] = append(blocks["disk"], attributes{"interface": cty.StringVal(key), "size": cty.NumberIntVal(1)})
	}
	if cds := s.cds(); len(cds) > 0 {
		blocks["cdrom"] = []attributes{{
			"interface": cty.StringVal(cds[0]), "file_id": cty.StringVal(s.Options.Volume(cds[0])),
		}}
	}
	for name, there := range map[string]bool{
		"efi_disk": s.Options.Get("efidisk0") != "", "tpm_state": s.Options.Get("tpmstate0") != "",
		"cpu": s.Options.Get("numa") == "1" || s.Options.Get("affinity") != "",
	} {
		if there {
			blocks[name] = []attributes{{}}
		}
	}
	if s.SilentAgent {
		blocks["agent"] = []attributes{{"timeout": cty.StringVal(silentAgentTimeout)}}
	}
	return blocks
}
