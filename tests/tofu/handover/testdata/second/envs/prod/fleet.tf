# Never read: fleet.tofu takes the place of this file.
resource "terraform_data" "shadowed" {}
