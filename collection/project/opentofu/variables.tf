variable "endpoint" {
  description = "The address of Proxmox, such as https://pve.example.com:8006/."
  type        = string
}

variable "defaults" {
  description = "What a guest gets where its entry does not say. The fields mean the same as there."
  type = object({
    # An edit of these reaches only the guests that are made afterwards.
    node            = optional(string) # with none, the node that fits and has the most free memory
    datastore       = optional(string, "local-lvm")
    image           = optional(string) # for VMs: give this or template
    template        = optional(string)
    container_image = optional(string)          # the image for containers
    image_datastore = optional(string, "local") # where Proxmox puts an image that it downloads
    vendor_data     = optional(string)

    # An edit of these also reaches the guests that exist, and may restart them.
    # All but bridge make cloud-init set a VM up again, which gives it new ssh host keys.
    bridge   = optional(string, "vmbr0")
    gateway  = optional(string) # for each guest whose ipv4 is in one network with it
    dns      = optional(list(string), [])
    user     = optional(string, "ansible")
    ssh_keys = optional(list(string), [])
  })
  default  = {}
  nullable = false

  validation {
    condition     = var.defaults.image == null || var.defaults.template == null
    error_message = "defaults has both an image and a template. Keep one, and name the other in each entry."
  }

  validation {
    condition     = var.defaults.gateway == null ? true : can(cidrnetmask("${var.defaults.gateway}/32"))
    error_message = "Write the gateway of defaults as a bare IPv4 address, such as 192.0.2.1."
  }
}

variable "guests" {
  description = "The VMs and containers, by name. Every field may be left out."
  type = map(object({
    type = optional(string, "vm") # or "container"

    # What it is made from: one of these at most. A later edit of image or template changes nothing.
    image    = optional(string) # a URL, or a volume such as local:import/debian.qcow2 or local:vztmpl/debian.tar.zst
    template = optional(string) # the VMID or the name of a VM template on any node, which is cloned in full
    iso      = optional(string) # a volume such as local:iso/installer.iso, which boots while the disk is blank

    # A VM's kind of system: l26 (Linux) unless you say win11 or the like.
    # A container's distribution, such as debian, if its image's name does not tell.
    os = optional(string)

    node    = optional(string) # holds the guest on this node; with none, it stays wherever it is moved
    vm_id   = optional(number) # with none, a free one
    pool    = optional(string) # a pool that exists
    tags    = optional(list(string), [])
    started = optional(bool, true)
    on_boot = optional(bool, true) # whether it starts with its node

    cores     = optional(number, 2)
    memory_mb = optional(number, 2048)
    cpu_type  = optional(string) # a VM's emulated CPU: x86-64-v2-AES, or host for one that never migrates
    uefi      = optional(bool)   # whether a VM boots with UEFI; a clone of a UEFI template does anyway

    datastore = optional(string) # the store for its disks; an edit moves those of a VM
    disk_gb   = optional(number) # the size of the boot disk, which can only grow: 20, or the template's if that is more
    boot_disk = optional(string) # the interface of a VM's boot disk: scsi0, or that of its template
    # More disks, by interface: scsi1 to scsi29, virtio0 to virtio15, sata0 to sata5. In a container: mp0, mp1, ...
    disks = optional(map(object({
      size_gb   = number
      datastore = optional(string) # with none, the guest's
      path      = optional(string) # where a container mounts it
    })), {})

    # The first network card.
    bridge  = optional(string) # or an SDN vnet
    vlan    = optional(number)
    ipv4    = optional(string, "dhcp") # or an address with its prefix length, such as 192.0.2.11/24
    gateway = optional(string)
    # More cards, by name: net1, net2, ...
    cards = optional(map(object({
      bridge  = optional(string) # with none, that of defaults
      vlan    = optional(number)
      ipv4    = optional(string) # with none, the card gets no address
      gateway = optional(string)
    })), {})
    dns = optional(list(string)) # the nameservers; with none, the node's

    # Who may log in. A container has only root, and takes its keys only when it is made.
    user     = optional(string)
    ssh_keys = optional(list(string)) # public keys, each as the line in its .pub file

    # Whether the VM runs qemu-guest-agent, which Debian's and Ubuntu's cloud images lack.
    # Only the agent can tell an address from DHCP, so this is true for such a VM, and else false.
    agent = optional(bool)
    # A cloud-init file that you have put on the node, such as local:snippets/agent.yml. A later edit changes nothing.
    vendor_data = optional(string)
  }))
  default  = {}
  nullable = false
}

variable "vms_placement" {
  description = "Leave this unset. fleet-vms fills it before each plan, from the state, Proxmox and local.vms_needs."
  type = object({
    # The guests of the run.
    guests = map(object({
      node            = optional(string) # where it is to be made, or was last seen
      vm_id           = optional(number) # set if it is made
      new             = bool             # whether this run may make it
      unfit           = bool             # whether no node can take it
      shared_download = bool             # whether the nodes share the store that its image is downloaded to
      template = optional(object({
        vm_id     = number
        node_name = string
        shared    = bool # whether the nodes share the stores of its disks
        boot_disk = optional(string)
        disks     = map(number) # their sizes, by interface
      }))
    }))
  })
  default = null
}
