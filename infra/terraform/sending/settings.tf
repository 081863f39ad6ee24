# Generated from infra/settings/settings.toml. Change that, and run infra/settings/generate.py.

variable "brand" {
  description = "The name in the X-{Brand}- headers, the emails and the dashboard."
  type        = string
  default     = "Surehook"
  nullable    = false
  validation {
    condition     = can(regex("^([A-Za-z0-9]+(-[A-Za-z0-9]+)*)$", var.brand)) && length(var.brand) <= 32
    error_message = "brand must be up to 32 letters and digits, with single hyphens between them."
  }
}

variable "policy" {
  description = "For accounts without their own. default, compact, full, standard, svix, or JSON with overrides. Empty means default."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|default|compact|full|standard|svix|\\{.*\\})$", var.policy))
    error_message = "policy must be default, compact, full, standard, svix, or a JSON object on one line."
  }
}

variable "format" {
  description = "The default form of an attempt. envelope, bare, svix, or JSON with overrides."
  type        = string
  default     = "envelope"
  nullable    = false
  validation {
    condition     = can(regex("^(envelope|bare|svix|\\{[\\s\\S]*\\})$", var.format)) && length(var.format) <= 1000
    error_message = "format must be envelope, bare, svix, or a JSON object of up to 1000 characters."
  }
}

variable "event_types" {
  description = "open takes any event type. known takes only registered ones. valid also checks data against the schema."
  type        = string
  default     = "open"
  nullable    = false
  validation {
    condition     = contains(["open", "known", "valid"], var.event_types)
    error_message = "event_types must be open, known or valid."
  }
}

variable "mail_from" {
  description = "The sender of emails about subscriptions that were turned off. It must be verified in SES."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|[^@\\s<>]+@[^@\\s<>]+)$", var.mail_from))
    error_message = "mail_from must be an email address, with no name before it."
  }
}

variable "operator_email" {
  description = "Gets those emails for accounts without adminEmails."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|[^@\\s<>]+@[^@\\s<>]+)$", var.operator_email))
    error_message = "operator_email must be an email address, with no name before it."
  }
}

variable "public_url" {
  description = "The API's address in links. Empty for the domain name, or else the Function URL."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|https://[^\\s/]+/?)$", var.public_url))
    error_message = "public_url must be https:// and a host, with no path."
  }
}

variable "settings_url" {
  description = "The page where a customer manages webhooks, for emails. It may hold {account}."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|https?://\\S+)$", var.settings_url))
    error_message = "settings_url must be an http:// or https:// address."
  }
}

variable "otlp_endpoint" {
  description = "An OpenTelemetry collector that takes OTLP over HTTP, for the spans of publishes and attempts. Empty for none."
  type        = string
  default     = ""
  nullable    = false
  sensitive   = true
  validation {
    condition     = can(regex("^(|https?://\\S+)$", var.otlp_endpoint))
    error_message = "otlp_endpoint must be an http:// or https:// address."
  }
}

variable "notice_account" {
  description = "An account of your own that gets events about all the others. Empty for none."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^([A-Za-z0-9_:-]{0,128})$", var.notice_account))
    error_message = "notice_account must be up to 128 of A-Z a-z 0-9 _ - :."
  }
}

variable "audit_days" {
  description = "How long the entries of the audit log are kept."
  type        = number
  default     = 400
  nullable    = false
  validation {
    condition     = var.audit_days >= 1 && var.audit_days <= 3650 && var.audit_days % 1 == 0
    error_message = "audit_days must be a whole number from 1 to 3650."
  }
}

variable "allowed_ports" {
  description = "The ports that any account's endpoints may use besides 443, such as 8443,9000-9099."
  type        = string
  default     = "443"
  nullable    = false
  validation {
    condition     = can(regex("^([1-9][0-9]{0,4}(-[1-9][0-9]{0,4})?(, ?[1-9][0-9]{0,4}(-[1-9][0-9]{0,4})?){0,31})$", var.allowed_ports))
    error_message = "allowed_ports must be up to 32 ports or ranges, such as 8443,9000-9099."
  }
}

variable "allow_http" {
  description = "Whether any account's endpoints may be http://, without TLS."
  type        = bool
  default     = false
  nullable    = false
}

variable "allowed_networks" {
  description = "Private networks that any account's endpoints may be in, as CIDRs apart by commas. Use it with subnet_ids."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((((10|172\\.(1[6-9]|2[0-9]|3[01])|192\\.168|100\\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7]))(\\.[0-9]{1,3}){2,3}|f[cd][0-9a-f]{2}:[0-9a-f:]+)(/[0-9]{1,3})?(, ?|$)){0,32})$", var.allowed_networks)) && length(var.allowed_networks) <= 600
    error_message = "allowed_networks must be up to 32 private networks in 600 characters, such as 10.1.0.0/16,10.2.0.0/16."
  }
}

variable "max_subscriptions" {
  description = "Subscriptions, for an account."
  type        = number
  default     = 25
  nullable    = false
  validation {
    condition     = var.max_subscriptions >= 1 && var.max_subscriptions <= 500 && var.max_subscriptions % 1 == 0
    error_message = "max_subscriptions must be a whole number from 1 to 500."
  }
}

variable "creates_per_hour" {
  description = "New subscriptions, for a user."
  type        = number
  default     = 20
  nullable    = false
  validation {
    condition     = var.creates_per_hour >= 1 && var.creates_per_hour <= 10000 && var.creates_per_hour % 1 == 0
    error_message = "creates_per_hour must be a whole number from 1 to 10000."
  }
}

variable "url_checks_per_hour" {
  description = "URL checks, for a user."
  type        = number
  default     = 60
  nullable    = false
  validation {
    condition     = var.url_checks_per_hour >= 1 && var.url_checks_per_hour <= 10000 && var.url_checks_per_hour % 1 == 0
    error_message = "url_checks_per_hour must be a whole number from 1 to 10000."
  }
}

variable "pings_per_hour" {
  description = "Pings, for a user."
  type        = number
  default     = 60
  nullable    = false
  validation {
    condition     = var.pings_per_hour >= 1 && var.pings_per_hour <= 10000 && var.pings_per_hour % 1 == 0
    error_message = "pings_per_hour must be a whole number from 1 to 10000."
  }
}

variable "replays_per_hour" {
  description = "Redeliveries and replays, for a user."
  type        = number
  default     = 60
  nullable    = false
  validation {
    condition     = var.replays_per_hour >= 1 && var.replays_per_hour <= 10000 && var.replays_per_hour % 1 == 0
    error_message = "replays_per_hour must be a whole number from 1 to 10000."
  }
}

variable "repeat_replays_per_day" {
  description = "Bulk replays that send again what has arrived, for an account."
  type        = number
  default     = 5
  nullable    = false
  validation {
    condition     = var.repeat_replays_per_day >= 1 && var.repeat_replays_per_day <= 10000 && var.repeat_replays_per_day % 1 == 0
    error_message = "repeat_replays_per_day must be a whole number from 1 to 10000."
  }
}

variable "requests_per_minute" {
  description = "Requests, for an account key."
  type        = number
  default     = 600
  nullable    = false
  validation {
    condition     = var.requests_per_minute >= 1 && var.requests_per_minute <= 30000 && var.requests_per_minute % 1 == 0
    error_message = "requests_per_minute must be a whole number from 1 to 30000."
  }
}

variable "first_attempt_concurrency" {
  description = "The most senders at work on first attempts, from 2 to 1000. With null they can take the API's share of the quota."
  type        = number
  default     = 500
  nullable    = true
  validation {
    condition     = var.first_attempt_concurrency == null ? true : var.first_attempt_concurrency >= 2 && var.first_attempt_concurrency <= 1000 && var.first_attempt_concurrency % 1 == 0
    error_message = "first_attempt_concurrency must be a whole number from 2 to 1000, or null."
  }
}

variable "retry_concurrency" {
  description = "The most senders at work on retries and replays."
  type        = number
  default     = 50
  nullable    = false
  validation {
    condition     = var.retry_concurrency >= 2 && var.retry_concurrency <= 1000 && var.retry_concurrency % 1 == 0
    error_message = "retry_concurrency must be a whole number from 2 to 1000."
  }
}

variable "ingest_concurrency" {
  description = "The most functions at work on the ingest queue. As many again may work on receiver_queue_arn."
  type        = number
  default     = 5
  nullable    = false
  validation {
    condition     = var.ingest_concurrency >= 2 && var.ingest_concurrency <= 1000 && var.ingest_concurrency % 1 == 0
    error_message = "ingest_concurrency must be a whole number from 2 to 1000."
  }
}

variable "ingest_source_arns" {
  description = "The EventBridge rules and SNS topics that may send to the ingest queue. Wildcards work."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "receiver_queue_arn" {
  description = "To forward received webhooks: the ARN of the forward queue of a receiving stack in this account and region."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|arn:aws[a-z-]*:sqs:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9-]+-ForwardQueue-[A-Za-z0-9]+)$", var.receiver_queue_arn))
    error_message = "receiver_queue_arn must be the ARN of a receiving stack's forward queue."
  }
}

variable "receiver_url" {
  description = "With receiver_queue_arn. The receiving stack's address, which is its domain name if it has one."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = (var.receiver_url == "") == (var.receiver_queue_arn == "") && can(regex("^(|https://[^\\s/]+/?)$", var.receiver_url))
    error_message = "receiver_url must be given together with receiver_queue_arn and receiver_key_secret_arn, and https:// and a host, with no path."
  }
}

variable "receiver_key_secret_arn" {
  description = "With receiver_queue_arn. The ARN of the secret that holds the receiving stack's admin key."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = (var.receiver_key_secret_arn == "") == (var.receiver_queue_arn == "") && can(regex("^(|arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+)$", var.receiver_key_secret_arn))
    error_message = "receiver_key_secret_arn must be given together with receiver_queue_arn and receiver_url, and a secret's ARN, not the key itself."
  }
}

variable "subnet_ids" {
  description = "Private subnets behind a NAT gateway, to send from fixed addresses. Empty for no VPC."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "security_group_ids" {
  description = "With subnet_ids. They must allow outbound port 443, and allowed_ports."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = length(var.subnet_ids) == 0 || length(var.security_group_ids) > 0
    error_message = "security_group_ids must be given with subnet_ids."
  }
}

variable "existing_table" {
  description = "A restored table, or that of a deleted stack, to use in place of the stack's own."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|[A-Za-z0-9_.-]{3,255})$", var.existing_table))
    error_message = "existing_table must be a table's name, and not its ARN."
  }
}

variable "domain_name" {
  description = "Puts CloudFront before the Function URL, which then refuses what did not come through it."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\\.)+[a-z][a-z0-9-]{0,61}[a-z0-9])$", var.domain_name)) && length(var.domain_name) <= 253
    error_message = "domain_name must be a host's name in lower case, such as hooks.example.com, without https://."
  }
}

variable "certificate_arn" {
  description = "With domain_name. A certificate for that name, from ACM in us-east-1."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = (var.certificate_arn == "") == (var.domain_name == "") && can(regex("^(|arn:aws:acm:us-east-1:[0-9]{12}:certificate/[0-9a-f-]+)$", var.certificate_arn))
    error_message = "certificate_arn must be given together with domain_name, and the ARN of an ACM certificate in us-east-1."
  }
}

variable "web_acl_arn" {
  description = "With domain_name. A web ACL of AWS WAF, with the scope CLOUDFRONT."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = (var.web_acl_arn == "" || var.domain_name != "") && can(regex("^(|arn:aws:wafv2:us-east-1:[0-9]{12}:global/webacl/[A-Za-z0-9_-]+/[0-9a-f-]+)$", var.web_acl_arn))
    error_message = "web_acl_arn must be given only with domain_name, and the ARN of a web ACL in us-east-1 with the scope CLOUDFRONT."
  }
}

variable "allow_function_url" {
  description = "With domain_name. Whether the Function URL still serves requests that bypass CloudFront and the web ACL."
  type        = bool
  default     = false
  nullable    = false
}

variable "kms_key_arn" {
  description = "Your own KMS key for the table, the queues, the secrets, the logs and the alarms' topic. Empty for AWS's keys."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(|arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:key/(mrk-)?[0-9a-f-]+)$", var.kms_key_arn))
    error_message = "kms_key_arn must be a key's ARN, which ends in key/ and its id, and not an alias."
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
    SUREHOOK_BRAND              = var.brand
    SUREHOOK_POLICY             = var.policy == "default" ? "" : var.policy
    SUREHOOK_FORMAT             = var.format
    SUREHOOK_EVENT_TYPES        = var.event_types
    OTEL_EXPORTER_OTLP_ENDPOINT = var.otlp_endpoint
    SUREHOOK_NOTICE_ACCOUNT     = var.notice_account
    SUREHOOK_AUDIT_DAYS         = var.audit_days
    SUREHOOK_LOG                = var.log_level
  }

  settings_of_api = {
    SUREHOOK_PUBLIC_URL              = module.distribution.public_url
    SUREHOOK_ALLOWED_PORTS           = var.allowed_ports
    SUREHOOK_ALLOW_HTTP              = var.allow_http
    SUREHOOK_ALLOWED_NETWORKS        = var.allowed_networks
    SUREHOOK_MAX_SUBSCRIPTIONS       = var.max_subscriptions
    SUREHOOK_CREATES_PER_HOUR        = var.creates_per_hour
    SUREHOOK_URL_CHECKS_PER_HOUR     = var.url_checks_per_hour
    SUREHOOK_PINGS_PER_HOUR          = var.pings_per_hour
    SUREHOOK_REPLAYS_PER_HOUR        = var.replays_per_hour
    SUREHOOK_REPEAT_REPLAYS_PER_DAY  = var.repeat_replays_per_day
    SUREHOOK_REQUESTS_PER_MINUTE     = var.requests_per_minute
    SUREHOOK_RECEIVER_URL            = var.receiver_url
    SUREHOOK_RECEIVER_KEY_SECRET_ARN = var.receiver_key_secret_arn
  }

  settings_of_ingest = {
    SUREHOOK_RECEIVER_QUEUE_ARN = var.receiver_queue_arn
    SUREHOOK_RECEIVER_URL       = var.receiver_url
  }

  settings_of_sender = {
    SUREHOOK_ALLOWED_PORTS    = var.allowed_ports
    SUREHOOK_ALLOW_HTTP       = var.allow_http
    SUREHOOK_ALLOWED_NETWORKS = var.allowed_networks
  }

  settings_of_sweeper = {
    SUREHOOK_MAIL_FROM      = var.mail_from
    SUREHOOK_OPERATOR_EMAIL = var.operator_email
    SUREHOOK_PUBLIC_URL     = module.distribution.url
    SUREHOOK_SETTINGS_URL   = var.settings_url
  }
}
