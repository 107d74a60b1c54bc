# It needs no provider and no network. Put your own configuration here.

variable "release" {
  default = "1.4.2"
}

variable "token" {
  default   = ""
  sensitive = true
}

resource "terraform_data" "site" {
  triggers_replace = [var.release, var.token]

  provisioner "local-exec" {
    command     = "./release.sh"
    environment = { RELEASE = var.release }
  }
}
