package bench

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/collection"
)

// flatBlock is the VM of the starter's module, written out.
const flatBlock = `
resource "proxmox_virtual_environment_vm" %[1]q {
  name          = %[1]q
  node_name     = %[2]q
  migrate       = true
  tags          = ["nixos", "tofu"]
  boot_order    = ["scsi0", "ide2"]
  scsi_hardware = "virtio-scsi-single"
  operating_system { type = "l26" }
  cpu {
    cores = 2
    type  = "x86-64-v2-AES"
  }
  memory { dedicated = 2048 }
  agent { enabled = true }
%[3]s
  cdrom {
    interface = "ide2"
    file_id   = "local:iso/fleet-nixos-installer.iso"
  }
  network_device { bridge = "vmbr0" }
  initialization {
    interface    = "ide0"
    datastore_id = "local-zfs"
    ip_config {
      ipv4 {
        address = %[4]q
        gateway = %[5]q
      }
    }
  }
  serial_device { device = "socket" }
  vga { type = "serial0" }
  lifecycle { prevent_destroy = true }
}
`

const flatDisk = `  disk {
    interface    = "scsi%d"
    size         = 1
    datastore_id = "local-zfs"
    file_format  = "raw"
    discard      = "on"
    iothread     = true
    ssd          = true
  }
`

// newFlatSetting returns a fleet like that of newSetting, with one resource block for each VM and no tfvars.
func newFlatSetting(b *testing.B, size int) *setting {
	b.Helper()
	versions, err := fs.ReadFile(collection.Starter, "envs/prod/versions.tf")
	if err != nil {
		b.Fatal(err)
	}
	s := newFleet(b, size, fstest.MapFS{"envs/prod/versions.tf": {Data: versions}})
	var disks, blocks strings.Builder
	for n := range 3 {
		fmt.Fprintf(&disks, flatDisk, n)
	}
	for _, name := range s.names {
		vm := s.VMs[name]
		fmt.Fprintf(&blocks, flatBlock, name, vm["node_name"], &disks, vm["ipv4_address"], vm["ipv4_gateway"])
	}
	s.WriteFile("config/envs/prod/main.tf", blocks.String())
	s.WriteFile("role.yml", fmt.Sprintf(rolePlay+"    vms_var_file: none\n", "file://"+s.ConfigDir))
	s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"], s.Env["PROXMOX_VE_INSECURE"] = s.Sim.Endpoint(), s.Sim.Token(), "true"
	s.Env["FLEET_VMS_VAR_FILE"] = "none"
	s.commit()
	return s
}
