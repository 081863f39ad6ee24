# Both sides of Surehook. Leave out the one that you do not need. docs/terraform.md has the steps.

terraform {
  required_version = ">= 1.9"
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.46" }
  }
}

# The region and the credentials come from the environment.
provider "aws" {}

module "surehook" {
  source         = "../sending"
  name           = "surehook"
  architecture   = "x86_64"
  mail_from      = "hooks@example.com"
  operator_email = "ops@example.com"
  alarm_email    = "ops@example.com"
}

output "surehook" {
  value = module.surehook
}

module "surehook-receiver" {
  source       = "../receiving"
  name         = "surehook-receiver"
  architecture = "x86_64"
  alarm_email  = "ops@example.com"
}

output "surehook-receiver" {
  value = module.surehook-receiver
}
