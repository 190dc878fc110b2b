variable "endpoint" {
  description = "The address of Proxmox, such as https://pve.example.com:8006/."
  type        = string
}

variable "defaults" {
  description = "What a guest gets where its entry does not say."
  type = object({
    # An edit of these reaches only the guests that are made afterwards.
    node            = optional(string) # with none, the node that fits and has the most free memory
    datastore       = optional(string, "local-lvm")
    image           = optional(string) # for VMs; give this or template
    template        = optional(string)
    container_image = optional(string)          # the image for containers
    image_datastore = optional(string, "local") # where an image's URL is downloaded to

    # An edit of these also reaches the guests that exist, and may restart them.
    bridge      = optional(string, "vmbr0")
    gateway     = optional(string) # for each guest whose ipv4 is in the gateway's network
    dns         = optional(list(string), [])
    user        = optional(string, "ansible")
    ssh_keys    = optional(list(string), [])
    vendor_data = optional(string) # this one, again, only for VMs made afterwards
  })
  default  = {}
  nullable = false

  validation {
    condition     = var.defaults.image == null || var.defaults.template == null
    error_message = "defaults has both an image and a template. Keep one, and name the other in the entries that need it."
  }
}

variable "guests" {
  description = "The VMs and containers, by name. Every field may be left out."
  type = map(object({
    type = optional(string, "vm") # or "container"

    # What it is made from: one of these at most. Once the guest is made, only iso still matters.
    image    = optional(string) # a URL, or a volume such as local:import/debian.qcow2 or local:vztmpl/debian.tar.zst
    template = optional(string) # the VMID or the name of a template on any node, which is cloned in full
    iso      = optional(string) # a volume such as local:iso/installer.iso, which boots while the disk is blank

    node    = optional(string) # holds the guest on this node; with none, it stays wherever it is moved
    vm_id   = optional(number) # with none, a free one
    pool    = optional(string) # a pool that exists
    tags    = optional(list(string), [])
    started = optional(bool, true)
    on_boot = optional(bool, true) # whether it starts with its node

    cores     = optional(number, 2)
    memory_mb = optional(number, 2048)
    cpu_type  = optional(string, "x86-64-v2-AES") # VMs only
    uefi      = optional(bool, false)             # VMs only

    # The first disk, and the others by interface: scsi1, scsi2, ... or, in a container, mp0, mp1, ...
    datastore = optional(string) # an edit moves a VM's disks
    disk_gb   = optional(number) # 20, or for a clone the template's size; it can only grow
    disks = optional(map(object({
      size_gb   = number
      datastore = optional(string) # the guest's
      path      = optional(string) # where a container mounts it
    })), {})

    # The first card, and the others by name: net1, net2, ...
    bridge  = optional(string) # or an SDN vnet
    vlan    = optional(number)
    ipv4    = optional(string, "dhcp") # or an address such as 192.0.2.11/24
    gateway = optional(string)
    cards = optional(map(object({
      bridge  = optional(string) # that of defaults
      vlan    = optional(number)
      ipv4    = optional(string, "dhcp")
      gateway = optional(string)
    })), {})
    dns = optional(list(string)) # nameservers; with none, the node's

    # Who may log in. A container has only root, and takes its keys only when it is made.
    user     = optional(string)
    ssh_keys = optional(list(string)) # public keys, each as the line in its .pub file

    # Whether the VM runs qemu-guest-agent, which Debian's and Ubuntu's cloud images lack.
    # Only the agent can tell an address from DHCP, so this is true for such a VM and else false.
    agent = optional(bool)
    # A cloud-init file that you have put on the node, such as local:snippets/agent.yml. It is read when the VM is made.
    vendor_data = optional(string)
  }))
  default  = {}
  nullable = false
}

variable "placement" {
  description = "Leave this unset: fleet-vms fills it before each plan, with the node that it chose for each new guest."
  type        = map(object({ node = optional(string), vm_id = optional(number) }))
  default     = {}
}
