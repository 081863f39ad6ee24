variable "name" {
  description = "What a stack's name is to the templates: it starts the resources' names, and is the metrics' Stack."
  type        = string
  default     = "surehook-receiver"
  nullable    = false
  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{0,31}$", var.name))
    error_message = "name must be a letter, and then up to 31 letters, digits and hyphens."
  }
}

variable "bundle" {
  description = "The bundle's folder, if this module is not in it."
  type        = string
  default     = null
}
