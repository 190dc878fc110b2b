package impacttest

import (
	"path/filepath"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/impactrows"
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

const (
	firstVMID = 1000
	spareVMID = 9000
)

// The provider polls once a second, so all guests change at once.
var wide = []string{"--all", "--parallelism=64", "--max-down=200"}

// bench is a fleet with one guest for each row.
type bench struct {
	*testkit.Fleet
	t      *testing.T
	guests []impactrows.Guest
}

func newBench(t *testing.T, typ, base string, rows []impactrows.Row) *bench {
	t.Helper()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(mainTF)}}})
	f.Sim.SetUser("root@pam", "opens the simulator alone", pvesim.ACL{"/": f.Sim.Privileges()})
	f.Sim.AddPool("fleet")
	f.Sim.AddGuest(pvesim.Guest{VMID: 8000, Config: map[string]string{"name": "golden", "scsi0": "local-zfs:1"}})
	b := &bench{Fleet: f, t: t}
	for i, r := range rows {
		b.guests = append(b.guests, impactrows.Guest{
			Row: r, Type: typ, Base: base, Node: "pve1", Store: "local-zfs", Bridge: "vmbr0",
			Hostname: r.Name, Note: "A guest.", VMID: firstVMID + i, SpareVMID: spareVMID,
		})
	}
	return b
}

// write puts every guest into the configuration, as it is before or after its change.
func (b *bench) write(changed bool) {
	b.t.Helper()
	text, err := impactrows.Config(b.guests, changed)
	if err != nil {
		b.t.Fatal(err)
	}
	b.WriteFile(filepath.Join(b.ConfigDir, "envs", "prod", "guests.tf"), string(text))
}
