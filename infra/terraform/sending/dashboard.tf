locals {
  # `own` are the names of Surehook's metrics, and `aws` whole lines.
  charts = [
    { title = "Events and deliveries", stat = "Sum", own = ["Published", "Duplicates", "Delivered", "Failed"] },
    { title = "Attempts", stat = "Sum", own = ["Attempts", "AttemptsUnanswered"] },
    { title = "Attempt time and lateness, p99", stat = "p99", own = ["AttemptTime", "AttemptLateness"] },
    {
      title = "Oldest message"
      stat  = "Maximum"
      aws = [
        for queue in [aws_sqs_queue.first, aws_sqs_queue.retry, aws_sqs_queue.ingest] :
        ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", queue.name]
      ]
    },
    {
      title = "Dead letters"
      stat  = "Maximum"
      aws = [
        for queue in [aws_sqs_queue.dead_letter, aws_sqs_queue.ingest_dead_letter] :
        ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", queue.name]
      ]
    },
    { title = "Sweeper", stat = "Sum", own = ["Rescued", "Disabled", "MailFailed"] },
    { title = "Errors", stat = "Sum", own = ["Faults"], aws = local.of_each_function.Errors },
    { title = "Throttles", stat = "Sum", aws = local.of_each_function.Throttles },
    { title = "Concurrency", stat = "Maximum", aws = local.of_each_function.ConcurrentExecutions },
  ]

  of_each_function = {
    for metric in ["Errors", "Throttles", "ConcurrentExecutions"] :
    metric => [for function in local.functions : ["AWS/Lambda", metric, "FunctionName", function]]
  }
}

# Dashboards are global, so the region is in its name.
resource "aws_cloudwatch_dashboard" "this" {
  dashboard_name = "${var.name}-Dashboard-${local.region}"
  dashboard_body = jsonencode({
    widgets = [for chart in local.charts : {
      type  = "metric"
      width = 8
      properties = {
        region = local.region
        period = 60
        title  = chart.title
        stat   = chart.stat
        metrics = concat(
          [for metric in lookup(chart, "own", []) : ["Surehook", metric, "Stack", var.name]],
          lookup(chart, "aws", []),
        )
      }
    }]
  })
}
