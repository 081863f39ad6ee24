AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Surehook, the receiving side. Verifies webhooks, dedupes them, and polls for what never came.

# The blocks that are marked as generated follow from infra/settings/settings.toml.
Parameters:
  # begin generated parameters
  WorkVisibilitySeconds:
    Type: Number
    Default: 180
    MinValue: 1
    MaxValue: 43200
    Description: "How long your consumer has for a work message. For a Lambda function, six times its time-out."
  PublicUrl:
    Type: String
    Default: ""
    AllowedPattern: '|https://[^\s/]+/?'
    Description: "The receiver's address behind a custom domain, for links to large bodies. Empty for the Function URL."
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: '|[^@\s<>]+@[^@\s<>]+'
    Description: "Is subscribed to the alarms."
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: "That of the bundle. With sam build, give that the same value."
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: "How long the functions' logs are kept."
  LogLevel:
    Type: String
    Default: info
    AllowedValues: [error, warn, info, debug]
    Description: "At info, each attempt and each received webhook logs one line."
  LambdaLogLevel:
    Type: String
    Default: WARN
    AllowedValues: [WARN, INFO, DEBUG]
    Description: "For Lambda's own lines. At INFO, each invocation logs its start, duration and memory."
  # end generated

Conditions:
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]

Globals:
  Function:
    CodeUri: ..
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    # LogLevel is applied in the code. Here it would also drop the lines that carry metrics.
    LoggingConfig: { LogFormat: JSON, ApplicationLogLevel: TRACE, SystemLogLevel: !Ref LambdaLogLevel }
    Environment:
      Variables:
        SUREHOOK_STACK: !Ref AWS::StackName
        SUREHOOK_TABLE: !Ref Table
        SUREHOOK_WORK_QUEUE_URL: !Ref WorkQueue
        SUREHOOK_SOURCES_SECRET: !GetAtt Sources.Id
        # begin generated settings of all
        SUREHOOK_LOG: !Ref LogLevel
        # end generated

# sqs:SendMessage* grants no more than sqs:SendMessage on AWS. The emulator has an action for batches.
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: ttl, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      SSESpecification: { SSEEnabled: true }

  # These two hold the only copy of an event, so they outlive the stack.
  WorkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: !Ref WorkVisibilitySeconds
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 10 }

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600

  # Never change these properties: CloudFormation would write the empty document over the user's.
  Sources:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Surehook's sources, as one JSON document.
      SecretString: "{}"

  AdminKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The key to Surehook's inbound log. During a rotation it lists two, apart by a space.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  # Its time-out is under the 30 seconds that a claim on an event id lasts.
  Receiver:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: surehook-receiver }
    Properties:
      MemorySize: 256
      Timeout: 25
      Role: !GetAtt ReceiverRole.Arn
      LoggingConfig: { LogGroup: !Ref ReceiverLogs }
      FunctionUrlConfig: { AuthType: NONE }
      Environment:
        Variables:
          SUREHOOK_ADMIN_KEY_SECRET: !GetAtt AdminKey.Id
          # begin generated settings of receiver
          SUREHOOK_PUBLIC_URL: !Ref PublicUrl
          # end generated

  ReceiverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: receiver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReceiverLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: [!GetAtt Sources.Id, !GetAtt AdminKey.Id]

  ReceiverLogs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: !Ref LogRetentionDays }

  Reconciler:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: surehook-reconciler }
    Properties:
      MemorySize: 512
      Timeout: 240
      Role: !GetAtt ReconcilerRole.Arn
      LoggingConfig: { LogGroup: !Ref ReconcilerLogs }
      # The next poll is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300 }
      Environment:
        Variables:
          SUREHOOK_DEAD_LETTER_QUEUE_URL: !Ref DeadLetterQueue
          # begin generated settings of reconciler
          SUREHOOK_PUBLIC_URL: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt ReceiverUrl.FunctionUrl]
          # end generated
      Events:
        EveryFiveMinutes:
          Type: Schedule
          Properties: { Schedule: rate(5 minutes) }

  ReconcilerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: reconciler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcilerLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: [!GetAtt WorkQueue.Arn, !GetAtt DeadLetterQueue.Arn]
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt Sources.Id

  ReconcilerLogs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: !Ref LogRetentionDays }

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A polled item was unusable, or the consumer failed a message ten times.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WorkAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A work message has waited for an hour. Check the consumer.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt WorkQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 3600
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FaultsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Requests or messages keep failing through Surehook or AWS. The logs say why, at the level ERROR.
      Namespace: Surehook
      MetricName: Faults
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReceiverErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: It keeps crashing or timing out. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Receiver }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReceiverThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda keeps throttling it. Raise the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref Receiver }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReconcilerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The reconciler has been failing for 20 minutes. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Reconciler }]
      Statistic: Sum
      Period: 600
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReconcilerStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The reconciler has not run for 20 minutes. Check its schedule.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{ Name: FunctionName, Value: !Ref Reconciler }]
      Statistic: Sum
      Period: 600
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  PollFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A source's feed has failed for an hour. The reconciler's log says how.
      Namespace: Surehook
      MetricName: PollFailed
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 600
      EvaluationPeriods: 6
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SourcesBrokenAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sources have a mistake. Each source stays at its last good version, and one without any refuses webhooks.
      Namespace: Surehook
      MetricName: SourcesBroken
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FeedTruncatedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A source's feed no longer reaches back to the mark, so events may be missing.
      Namespace: Surehook
      MetricName: FeedTruncated
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  FunctionUrl:
    Description: Give each sender this address, followed by in/SOURCE.
    Value: !GetAtt ReceiverUrl.FunctionUrl
  SourcesSecret:
    Description: Set it with aws secretsmanager put-secret-value --secret-id.
    Value: !GetAtt Sources.Id
  AdminKeySecret:
    Description: It opens the inbound log. Read it with aws secretsmanager get-secret-value --secret-id.
    Value: !GetAtt AdminKey.Id
  WorkQueueUrl:
    Value: !Ref WorkQueue
  WorkQueueArn:
    Description: For your consumer's trigger.
    Value: !GetAtt WorkQueue.Arn
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  DeadLetterQueueArn:
    Value: !GetAtt DeadLetterQueue.Arn
  TableName:
    Value: !Ref Table
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  ReconcilerFunction:
    Value: !Ref Reconciler
