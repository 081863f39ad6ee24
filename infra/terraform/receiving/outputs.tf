output "function_url" {
  description = "Give each sender this address, followed by in/SOURCE."
  value       = module.receiver.url
}

output "sources_secret" {
  description = "Set it with aws secretsmanager put-secret-value --secret-id."
  value       = local.stored.Sources
}

output "admin_key_secret" {
  description = "It opens the inbound log. Read it with aws secretsmanager get-secret-value --secret-id."
  value       = local.stored.AdminKey
}

output "work_queue_url" {
  value = local.stored.WorkQueueUrl
}

output "work_queue_arn" {
  description = "For your consumer's trigger."
  value       = local.stored.WorkQueueArn
}

output "dead_letter_queue_url" {
  value = local.stored.DeadLetterQueueUrl
}

output "dead_letter_queue_arn" {
  value = local.stored.DeadLetterQueueArn
}

output "table_name" {
  value = local.stored.Table
}

output "alarm_topic_arn" {
  value = module.alarms.topic_arn
}

output "reconciler_function" {
  value = module.reconciler.name
}
