variable "name" {
  description = "The guest's name, which is also its host name."
  type        = string
}

variable "guest" {
  description = "Its entry of var.guests, with the defaults filled in and the first card among cards."
  type        = any
}

variable "node" {
  description = "The node to be on."
  type        = string
}

variable "image" {
  description = "The volume that holds its image, or null."
  type        = string
}

variable "template" {
  description = "The template to clone, or null."
  type        = object({ vm_id = number, node_name = string })
}
