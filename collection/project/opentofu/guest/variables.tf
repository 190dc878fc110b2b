variable "name" {
  description = "The guest's name, which is also its host name."
  type        = string
}

variable "entry" {
  description = "Its entry of var.guests, as it was written."
  type        = any
}

variable "guest" {
  description = "Its entry with the defaults filled in, but for datastore and vendor_data."
  type        = any
}

variable "defaults" {
  description = "var.defaults."
  type        = any
}

variable "place" {
  description = "Its member of local.places: its node, its template, and whether it is new."
  type        = any
}

variable "image" {
  description = "The volume that holds its image, or null."
  type        = string
}
