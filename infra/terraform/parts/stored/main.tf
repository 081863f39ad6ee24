# What holds data or a secret is in a small CloudFormation stack, which does two things that Terraform cannot:
# - It lets go of a resource at a destroy. Terraform can only delete one, or refuse the whole destroy.
# - It writes a secret's first value, and forgets it. Terraform follows that version, and writes a new
#   one over the user's once the old one has been dropped.

variable "name" {
  type = string
}

variable "kept" {
  description = "The resources that outlive a destroy, as in a template."
  type        = any
}

variable "deleted" {
  description = "Those that do not."
  type        = any
}

variable "values" {
  description = "What to give back, as Ref or Fn::GetAtt by name."
  type        = any
}

locals {
  retain = { DeletionPolicy = "RetainExceptOnCreate", UpdateReplacePolicy = "Retain" }
}

resource "aws_cloudformation_stack" "this" {
  name = "${var.name}-stored"
  template_body = jsonencode({
    Description = "Surehook's data and secrets. Terraform manages this stack."
    Resources   = merge(var.deleted, { for name, resource in var.kept : name => merge(resource, local.retain) })
    Outputs     = { for name, value in var.values : name => { Value = value } }
  })
}

output "values" {
  value = aws_cloudformation_stack.this.outputs
}
