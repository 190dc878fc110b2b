resource "proxmox_virtual_environment_vm" "this" {
  migrate       = true
  scsi_hardware = "virtio-scsi-single"

  vga { type = "serial0" }

  lifecycle { prevent_destroy = true }
}
