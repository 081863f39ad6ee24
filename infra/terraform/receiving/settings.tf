# Generated from infra/settings/settings.toml. Change that, and run infra/settings/generate.py.

variable "work_visibility_seconds" {
  description = "How long your consumer has for a work message. For a Lambda function, six times its time-out."
  type        = number
  default     = 180
  nullable    = false
  validation {
    condition     = var.work_visibility_seconds >= 1 && var.work_visibility_seconds <= 43200 && var.work_visibility_seconds % 1 == 0
    error_message = "work_visibility_seconds must be a whole number from 1 to 43200."
  }
}

variable "public_url" {
  description = "The receiver's address behind a custom domain, for links to large bodies. Empty for the Function URL."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|https://[^\\s/]+/?)$", var.public_url))
    error_message = "public_url must be https:// and a host, with no path."
  }
}

variable "alarm_email" {
  description = "Is subscribed to the alarms."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|[^@\\s<>]+@[^@\\s<>]+)$", var.alarm_email))
    error_message = "alarm_email must be an email address, with no name before it."
  }
}

variable "architecture" {
  description = "That of the bundle."
  type        = string
  default     = "x86_64"
  nullable    = false
  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "architecture must be x86_64 or arm64."
  }
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = 30
  nullable    = false
  validation {
    condition     = contains([1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653], var.log_retention_days)
    error_message = "log_retention_days must be a number of days that CloudWatch Logs offers, such as 7, 14, 30, 90 or 365."
  }
}

variable "log_level" {
  description = "At info, each attempt and each received webhook logs one line."
  type        = string
  default     = "info"
  nullable    = false
  validation {
    condition     = contains(["error", "warn", "info", "debug"], var.log_level)
    error_message = "log_level must be error, warn, info or debug."
  }
}

variable "lambda_log_level" {
  description = "For Lambda's own lines. At INFO, each invocation logs its start, duration and memory."
  type        = string
  default     = "WARN"
  nullable    = false
  validation {
    condition     = contains(["WARN", "INFO", "DEBUG"], var.lambda_log_level)
    error_message = "lambda_log_level must be WARN, INFO or DEBUG."
  }
}

locals {
  settings_of_all = {
    SUREHOOK_LOG = var.log_level
  }

  settings_of_receiver = {
    SUREHOOK_PUBLIC_URL = var.public_url
  }

  settings_of_reconciler = {
    SUREHOOK_PUBLIC_URL = coalesce(var.public_url, module.receiver.url)
  }
}
