package impacttest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// The provider logs in as root, since only root may set some of the options.
const mainTF = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
variable "servers" {}
variable "vms" {}
provider "proxmox" {
  endpoint = var.servers.pve.endpoint
  insecure = true
  username = "root@pam"
  password = "opens the simulator alone"
}
`

const firstVMID = 1000

// bench is a fleet with one guest for each row.
type bench struct {
	*testkit.Fleet
	t         *testing.T
	typ, base string
	rows      []row
}

func newBench(t *testing.T, typ, base string, rows []row) *bench {
	t.Helper()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(mainTF)}}})
	f.Sim.SetUser("root@pam", "opens the simulator alone", pvesim.ACL{"/": f.Sim.Privileges()})
	f.Sim.AddPool("fleet")
	f.Sim.AddGuest(pvesim.Guest{VMID: 8000, Config: map[string]string{"name": "golden", "scsi0": "local-zfs:20"}})
	return &bench{Fleet: f, t: t, typ: typ, base: base, rows: rows}
}

func (b *bench) address(r row) string { return b.typ + "." + r.name }

// write puts every guest into the configuration, as it is before or after its change.
func (b *bench) write(changed bool) {
	file := hclwrite.NewEmptyFile()
	for i, r := range b.rows {
		name := fmt.Sprintf("name = %q", r.name)
		if b.typ == guest.ContainerType {
			name = "initialization = {host" + name + "}"
		}
		layers := []string{b.base, name, fmt.Sprint("vm_id = ", firstVMID+i), r.before}
		if changed {
			layers = append(layers, r.after)
		}
		v := cty.EmptyObjectVal
		for _, layer := range layers {
			v = overlay(v, object(b.t, layer))
		}
		fill(file.Body().AppendNewBlock("resource", []string{b.typ, r.name}).Body(), v)
	}
	b.WriteFile(filepath.Join(b.ConfigDir, "envs", "prod", "guests.tf"), string(file.Bytes()))
}

func object(t *testing.T, text string) cty.Value {
	t.Helper()
	scope := &hcl.EvalContext{Functions: map[string]function.Function{"merge": stdlib.MergeFunc}}
	var v cty.Value
	for _, source := range []string{parts, text} {
		expr, diags := hclsyntax.ParseExpression([]byte("{"+source+"}"), "row", hcl.InitialPos)
		if !diags.HasErrors() {
			v, diags = expr.Value(scope)
		}
		if diags.HasErrors() {
			t.Fatalf("%s: %v", source, diags)
		}
		scope.Variables = v.AsValueMap()
	}
	return v
}

func overlay(under, over cty.Value) cty.Value {
	if under == cty.NilVal || !under.Type().IsObjectType() || !over.Type().IsObjectType() {
		return over
	}
	merged := map[string]cty.Value{}
	maps.Copy(merged, under.AsValueMap())
	for name, v := range over.AsValueMap() {
		if merged[name] = overlay(merged[name], v); v.IsNull() {
			delete(merged, name)
		}
	}
	return cty.ObjectVal(merged)
}

// fill writes objects, and lists of them, as blocks.
func fill(body *hclwrite.Body, v cty.Value) {
	attributes := v.AsValueMap()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		blocks := []cty.Value{attributes[name]}
		if blocks[0].Type().IsTupleType() {
			blocks = blocks[0].AsValueSlice()
		}
		if !blocks[0].Type().IsObjectType() {
			body.SetAttributeValue(name, attributes[name])
			continue
		}
		for _, block := range blocks {
			fill(body.AppendNewBlock(name, nil).Body(), block)
		}
	}
}
