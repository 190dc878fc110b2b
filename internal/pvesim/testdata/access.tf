# An account for a monitor, as configurations make one beside their guests.

resource "proxmox_virtual_environment_role" "watch" {
  role_id    = "Watch"
  privileges = var.changed ? ["VM.Audit", "Sys.Audit"] : ["VM.Audit"]
}

resource "proxmox_virtual_environment_group" "monitors" {
  group_id = "monitors"
  comment  = var.changed ? "They only read" : "Monitors"
  acl {
    path      = "/storage"
    role_id   = "PVEAuditor"
    propagate = true
  }
}

resource "proxmox_virtual_environment_user" "exporter" {
  user_id  = "exporter@pve"
  password = "only-for-this-test"
  enabled  = !var.changed
  groups   = [proxmox_virtual_environment_group.monitors.id]
}

resource "proxmox_user_token" "scrape" {
  user_id    = proxmox_virtual_environment_user.exporter.id
  token_name = "scrape"
  comment    = var.changed ? "For the graphs" : "New"
}

resource "proxmox_acl" "scrape" {
  path      = "/vms"
  token_id  = proxmox_user_token.scrape.id
  role_id   = proxmox_virtual_environment_role.watch.id
  propagate = var.changed
}

data "proxmox_virtual_environment_role" "template" { role_id = "PVETemplateUser" }

data "proxmox_virtual_environment_users" "all" { depends_on = [proxmox_virtual_environment_user.exporter] }

output "read" {
  value = join(" ", concat(sort(data.proxmox_virtual_environment_role.template.privileges), data.proxmox_virtual_environment_users.all.user_ids))
}
