AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Surehook, the sending side. Signs, sends, retries and logs webhooks.

# The blocks that are marked as generated follow from infra/settings/settings.toml.
Parameters:
  # begin generated parameters
  Brand:
    Type: String
    Default: Surehook
    AllowedPattern: '[A-Za-z0-9]+(-[A-Za-z0-9]+)*'
    MaxLength: 32
    ConstraintDescription: "must be up to 32 letters and digits, with single hyphens between them"
    Description: "The name in the X-{Brand}- headers, the emails and the dashboard."
  Policy:
    Type: String
    Default: ""
    AllowedPattern: '|default|compact|full|standard|svix|\{.*\}'
    ConstraintDescription: "must be default, compact, full, standard, svix, or a JSON object on one line"
    Description: "For accounts without their own. default, compact, full, standard, svix, or JSON with overrides. Empty means default."
  Format:
    Type: String
    Default: envelope
    AllowedPattern: 'envelope|bare|svix|\{[\s\S]*\}'
    MaxLength: 1000
    ConstraintDescription: "must be envelope, bare, svix, or a JSON object of up to 1000 characters"
    Description: "The default form of an attempt. envelope, bare, svix, or JSON with overrides."
  EventTypes:
    Type: String
    Default: open
    AllowedValues: [open, known, valid]
    Description: "open takes any event type. known takes only registered ones. valid also checks data against the schema."
  MailFrom:
    Type: String
    Default: ""
    AllowedPattern: '|[^@\s<>]+@[^@\s<>]+'
    ConstraintDescription: "must be an email address, with no name before it"
    Description: "The sender of emails about subscriptions that were turned off. It must be verified in SES."
  OperatorEmail:
    Type: String
    Default: ""
    AllowedPattern: '|[^@\s<>]+@[^@\s<>]+'
    ConstraintDescription: "must be an email address, with no name before it"
    Description: "Gets those emails for accounts without adminEmails."
  PublicUrl:
    Type: String
    Default: ""
    AllowedPattern: '|https://[^\s/]+/?'
    ConstraintDescription: "must be https:// and a host, with no path"
    Description: "The API's address in links. Empty for the domain name, or else the Function URL."
  SettingsUrl:
    Type: String
    Default: ""
    AllowedPattern: '|https?://\S+'
    ConstraintDescription: "must be an http:// or https:// address"
    Description: "The page where a customer manages webhooks, for emails. It may hold {account}."
  OtlpEndpoint:
    Type: String
    Default: ""
    NoEcho: true
    AllowedPattern: '|https?://\S+'
    ConstraintDescription: "must be an http:// or https:// address"
    Description: "An OpenTelemetry collector that takes OTLP over HTTP, for the spans of publishes and attempts. Empty for none."
  NoticeAccount:
    Type: String
    Default: ""
    AllowedPattern: '[A-Za-z0-9_:-]{0,128}'
    ConstraintDescription: "must be up to 128 of A-Z a-z 0-9 _ - :"
    Description: "An account of your own that gets events about all the others. Empty for none."
  AuditDays:
    Type: Number
    Default: 400
    MinValue: 1
    MaxValue: 3650
    Description: "How long the entries of the audit log are kept."
  AllowedPorts:
    Type: String
    Default: "443"
    AllowedPattern: '[1-9][0-9]{0,4}(-[1-9][0-9]{0,4})?(, ?[1-9][0-9]{0,4}(-[1-9][0-9]{0,4})?){0,31}'
    ConstraintDescription: "must be up to 32 ports or ranges, such as 8443,9000-9099"
    Description: "The ports that any account's endpoints may use besides 443, such as 8443,9000-9099."
  AllowHttp:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: "Whether any account's endpoints may be http://, without TLS."
  AllowedNetworks:
    Type: String
    Default: ""
    AllowedPattern: '(((10|172\.(1[6-9]|2[0-9]|3[01])|192\.168|100\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7]))(\.[0-9]{1,3}){2,3}|f[cd][0-9a-f]{2}:[0-9a-f:]+)(/[0-9]{1,3})?(, ?|$)){0,32}'
    MaxLength: 600
    ConstraintDescription: "must be up to 32 private networks in 600 characters, such as 10.1.0.0/16,10.2.0.0/16"
    Description: "Private networks that any account's endpoints may be in, as CIDRs apart by commas. Use it with SubnetIds."
  MaxSubscriptions:
    Type: Number
    Default: 25
    MinValue: 1
    MaxValue: 500
    Description: "Subscriptions, for an account."
  CreatesPerHour:
    Type: Number
    Default: 20
    MinValue: 1
    MaxValue: 10000
    Description: "New subscriptions, for a user."
  UrlChecksPerHour:
    Type: Number
    Default: 60
    MinValue: 1
    MaxValue: 10000
    Description: "URL checks, for a user."
  PingsPerHour:
    Type: Number
    Default: 60
    MinValue: 1
    MaxValue: 10000
    Description: "Pings, for a user."
  ReplaysPerHour:
    Type: Number
    Default: 60
    MinValue: 1
    MaxValue: 10000
    Description: "Redeliveries and replays, for a user."
  RepeatReplaysPerDay:
    Type: Number
    Default: 5
    MinValue: 1
    MaxValue: 10000
    Description: "Bulk replays that send again what has arrived, for an account."
  RequestsPerMinute:
    Type: Number
    Default: 600
    MinValue: 1
    MaxValue: 30000
    Description: "Requests, for an account key."
  FirstAttemptConcurrency:
    Type: String
    Default: "500"
    AllowedPattern: '|none|[2-9]|[1-9][0-9]{1,2}|1000'
    Description: "The most senders at work on first attempts, from 2 to 1000. With none they can take the API's share of the quota."
  RetryConcurrency:
    Type: Number
    Default: 50
    MinValue: 2
    MaxValue: 1000
    Description: "The most senders at work on retries and replays."
  IngestConcurrency:
    Type: Number
    Default: 5
    MinValue: 2
    MaxValue: 1000
    Description: "The most functions at work on the ingest queue. As many again may work on ReceiverQueueArn."
  IngestSourceArns:
    Type: CommaDelimitedList
    Default: ""
    Description: "The EventBridge rules and SNS topics that may send to the ingest queue. Wildcards work."
  ReceiverQueueArn:
    Type: String
    Default: ""
    AllowedPattern: '|arn:aws[a-z-]*:sqs:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9-]+-ForwardQueue-[A-Za-z0-9]+'
    ConstraintDescription: "must be the ARN of a receiving stack's forward queue"
    Description: "To forward received webhooks: the ARN of the forward queue of a receiving stack in this account and region."
  ReceiverUrl:
    Type: String
    Default: ""
    AllowedPattern: '|https://[^\s/]+/?'
    ConstraintDescription: "must be https:// and a host, with no path"
    Description: "With ReceiverQueueArn. The receiving stack's address, which is its domain name if it has one."
  ReceiverKeySecretArn:
    Type: String
    Default: ""
    AllowedPattern: '|arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+'
    ConstraintDescription: "must be a secret's ARN, and not the key itself"
    Description: "With ReceiverQueueArn. The ARN of the secret that holds the receiving stack's admin key."
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: "Private subnets behind a NAT gateway, to send from fixed addresses. Empty for no VPC."
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: "With SubnetIds. They must allow outbound port 443, and AllowedPorts."
  ExistingTable:
    Type: String
    Default: ""
    AllowedPattern: '|[A-Za-z0-9_.-]{3,255}'
    ConstraintDescription: "must be a table's name, and not its ARN"
    Description: "A restored table, or that of a deleted stack, to use in place of the stack's own."
  DomainName:
    Type: String
    Default: ""
    AllowedPattern: '|([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z][a-z0-9-]{0,61}[a-z0-9]'
    MaxLength: 253
    ConstraintDescription: "must be a host's name in lower case, such as hooks.example.com, without https://"
    Description: "Puts CloudFront before the Function URL, which then refuses what did not come through it."
  CertificateArn:
    Type: String
    Default: ""
    AllowedPattern: '|arn:aws:acm:us-east-1:[0-9]{12}:certificate/[0-9a-f-]+'
    ConstraintDescription: "must be the ARN of an ACM certificate in us-east-1, whichever region the stack is in"
    Description: "With DomainName. A certificate for that name, from ACM in us-east-1."
  WebAclArn:
    Type: String
    Default: ""
    AllowedPattern: '|arn:aws:wafv2:us-east-1:[0-9]{12}:global/webacl/[A-Za-z0-9_-]+/[0-9a-f-]+'
    ConstraintDescription: "must be the ARN of a web ACL in us-east-1, with the scope CLOUDFRONT"
    Description: "With DomainName. A web ACL of AWS WAF, with the scope CLOUDFRONT."
  AllowFunctionUrl:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: "With DomainName. Whether the Function URL still serves requests that bypass CloudFront and the web ACL."
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: '|arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:key/(mrk-)?[0-9a-f-]+'
    ConstraintDescription: "must be a key's ARN, which ends in key/ and its id, and not an alias"
    Description: "Your own KMS key for the table, the queues, the secrets, the logs and the alarms' topic. Empty for AWS's keys."
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: '|[^@\s<>]+@[^@\s<>]+'
    ConstraintDescription: "must be an email address, with no name before it"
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

Rules:
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [!Contains [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Contains [!Ref SecurityGroupIds, ""]]
        AssertDescription: Give SecurityGroupIds with SubnetIds.
  DomainGoesWithCertificate:
    Assertions:
      - Assert: !Or
          - !And [!Equals [!Ref DomainName, ""], !Equals [!Ref CertificateArn, ""]]
          - !And [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
        AssertDescription: Give DomainName and CertificateArn together.
  WebAclNeedsDomain:
    RuleCondition: !Not [!Equals [!Ref WebAclArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref DomainName, ""]]
        AssertDescription: Give DomainName with WebAclArn, since the web ACL guards only CloudFront.
  ReceiverIsGivenWhole:
    Assertions:
      - Assert: !Or
          - !And
            - !Equals [!Ref ReceiverQueueArn, ""]
            - !Equals [!Ref ReceiverUrl, ""]
            - !Equals [!Ref ReceiverKeySecretArn, ""]
          - !And
            - !Not [!Equals [!Ref ReceiverQueueArn, ""]]
            - !Not [!Equals [!Ref ReceiverUrl, ""]]
            - !Not [!Equals [!Ref ReceiverKeySecretArn, ""]]
        AssertDescription: Give ReceiverQueueArn, ReceiverUrl and ReceiverKeySecretArn together.

Conditions:
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasFirstAttemptCap: !Not [!Equals [!Ref FirstAttemptConcurrency, none]]
  # An update keeps a parameter's last value, and this one's default was once empty.
  NamesFirstAttemptCap: !Not [!Equals [!Ref FirstAttemptConcurrency, ""]]
  # An update changes the environment before the code, and older code does not know the name "default".
  NamesOtherPolicy: !Not [!Equals [!Ref Policy, default]]
  HasIngestSources: !Not [!Equals [!Select [0, !Ref IngestSourceArns], ""]]
  HasMailFrom: !Not [!Equals [!Ref MailFrom, ""]]
  InVpc: !Not [!Equals [!Select [0, !Ref SubnetIds], ""]]
  UsesOwnTable: !Equals [!Ref ExistingTable, ""]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasDomain: !And [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
  HasWebAcl: !Not [!Equals [!Ref WebAclArn, ""]]
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasReceiver: !And [!Not [!Equals [!Ref ReceiverQueueArn, ""]], !Not [!Equals [!Ref ReceiverKeySecretArn, ""]]]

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
        SUREHOOK_TABLE: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
        SUREHOOK_QUEUE_URL: !Ref FirstQueue
        SUREHOOK_RETRY_QUEUE_URL: !Ref RetryQueue
        # begin generated settings of all
        SUREHOOK_BRAND: !Ref Brand
        SUREHOOK_POLICY: !If [NamesOtherPolicy, !Ref Policy, ""]
        SUREHOOK_FORMAT: !Ref Format
        SUREHOOK_EVENT_TYPES: !Ref EventTypes
        OTEL_EXPORTER_OTLP_ENDPOINT: !Ref OtlpEndpoint
        SUREHOOK_NOTICE_ACCOUNT: !Ref NoticeAccount
        SUREHOOK_AUDIT_DAYS: !Ref AuditDays
        SUREHOOK_LOG: !Ref LogLevel
        # end generated

# The roles are written out, since those that SAM makes may write any log and read any queue.
# sqs:SendMessage* grants no more than sqs:SendMessage on AWS. The emulator has an action for batches.
Resources:
  # With RetainExceptOnCreate, the rollback of a failed first deploy would itself fail, at the deletion protection.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: due, AttributeType: S }
        - { AttributeName: sweep, AttributeType: "N" }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - { AttributeName: due, KeyType: HASH }
            - { AttributeName: sweep, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
      TimeToLiveSpecification: { AttributeName: ttl, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      DeletionProtectionEnabled: true
      SSESpecification:
        SSEEnabled: true
        SSEType: !If [HasKmsKey, KMS, !Ref AWS::NoValue]
        KMSMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Visibility is six times the consumer's time-out, as Lambda asks.
  FirstQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 300
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5 }

  RetryQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 300
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5 }

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  IngestQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 604800
      VisibilityTimeout: 180
      RedrivePolicy: { deadLetterTargetArn: !GetAtt IngestDeadLetterQueue.Arn, maxReceiveCount: 20 }

  IngestDeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600

  IngestQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasIngestSources
    Properties:
      Queues: [!Ref IngestQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: [events.amazonaws.com, sns.amazonaws.com] }
            Action: sqs:SendMessage
            Resource: !GetAtt IngestQueue.Arn
            Condition: { ArnLike: { "aws:SourceArn": !Ref IngestSourceArns } }

  # Never change a secret's GenerateSecretString: CloudFormation would write a new key over the one in use.
  # A change of KmsKeyId leaves the value alone.
  AdminKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Surehook's admin key. During a rotation it lists two, apart by a space.
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  PublishKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Surehook's publish key. During a rotation it lists two, apart by a space.
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  # It outlives the stack with the table, whose signing secrets cannot be read without it.
  EncryptionKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Encrypts signing secrets and header values. The first key listed seals, and any opens.
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  Api:
    Type: AWS::Serverless::Function
    # checkov:skip=CKV_AWS_115:Reserving concurrency fails in an account with a small quota, and a cap would refuse publishers.
    # checkov:skip=CKV_AWS_116:It answers each request itself, and is never invoked asynchronously.
    # checkov:skip=CKV_AWS_117:It reaches nothing in a private network, and a VPC would not guard its Function URL.
    # checkov:skip=CKV_AWS_173:Its environment holds settings and the ARNs of secrets, and no secret.
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: surehook-api }
    Properties:
      MemorySize: 256
      Timeout: 20
      Role: !GetAtt ApiRole.Arn
      LoggingConfig: { LogGroup: !Ref ApiLogs }
      FunctionUrlConfig: { AuthType: NONE }
      Environment:
        Variables:
          SUREHOOK_ADMIN_KEY_SECRET: !GetAtt AdminKey.Id
          SUREHOOK_PUBLISH_KEY_SECRET: !GetAtt PublishKey.Id
          SUREHOOK_ENCRYPTION_KEY_SECRET: !GetAtt EncryptionKey.Id
          SUREHOOK_ORIGIN_SECRET: !If [HasDomain, !GetAtt OriginKey.Id, ""]
          SUREHOOK_ALLOW_FUNCTION_URL: !Ref AllowFunctionUrl
          # begin generated settings of api
          SUREHOOK_PUBLIC_URL: !If [HasPublicUrl, !Ref PublicUrl, !If [HasDomain, !Sub "https://${DomainName}", ""]]
          SUREHOOK_ALLOWED_PORTS: !Ref AllowedPorts
          SUREHOOK_ALLOW_HTTP: !Ref AllowHttp
          SUREHOOK_ALLOWED_NETWORKS: !Ref AllowedNetworks
          SUREHOOK_MAX_SUBSCRIPTIONS: !Ref MaxSubscriptions
          SUREHOOK_CREATES_PER_HOUR: !Ref CreatesPerHour
          SUREHOOK_URL_CHECKS_PER_HOUR: !Ref UrlChecksPerHour
          SUREHOOK_PINGS_PER_HOUR: !Ref PingsPerHour
          SUREHOOK_REPLAYS_PER_HOUR: !Ref ReplaysPerHour
          SUREHOOK_REPEAT_REPLAYS_PER_DAY: !Ref RepeatReplaysPerDay
          SUREHOOK_REQUESTS_PER_MINUTE: !Ref RequestsPerMinute
          SUREHOOK_RECEIVER_URL: !Ref ReceiverUrl
          SUREHOOK_RECEIVER_KEY_SECRET_ARN: !Ref ReceiverKeySecretArn
          # end generated

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ApiLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:PartiQLInsert
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:BatchWriteItem
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/due
                  - Name: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: [!GetAtt FirstQueue.Arn, !GetAtt RetryQueue.Arn]
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource:
                  - !GetAtt AdminKey.Id
                  - !GetAtt PublishKey.Id
                  - !GetAtt EncryptionKey.Id
                  - !If [HasDomain, !GetAtt OriginKey.Id, !Ref AWS::NoValue]
                  - !If [HasReceiver, !Ref ReceiverKeySecretArn, !Ref AWS::NoValue]
              # The receiving stack may have a KMS key of its own, and may change it. This opens only the one secret.
              - !If
                - HasReceiver
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:key/*
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub secretsmanager.${AWS::Region}.amazonaws.com
                      kms:EncryptionContext:SecretARN: !Ref ReceiverKeySecretArn
                - !Ref AWS::NoValue

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Ingest:
    Type: AWS::Serverless::Function
    # checkov:skip=CKV_AWS_115:Each of its triggers caps it, at IngestConcurrency.
    # checkov:skip=CKV_AWS_116:Only queues invoke it, and they keep a message that fails.
    # checkov:skip=CKV_AWS_117:It calls only AWS's own APIs and the receiving stack's public address.
    # checkov:skip=CKV_AWS_173:Its environment holds settings and the ARNs of secrets, and no secret.
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: surehook-ingest }
    Properties:
      # A batch of forwarded events can hold ten bodies of 4 MiB.
      MemorySize: !If [HasReceiver, 512, 256]
      Timeout: 30
      Role: !GetAtt IngestRole.Arn
      LoggingConfig: { LogGroup: !Ref IngestLogs }
      Environment:
        Variables:
          SUREHOOK_DEAD_LETTER_QUEUE_URL: !Ref IngestDeadLetterQueue
          # begin generated settings of ingest
          SUREHOOK_RECEIVER_QUEUE_ARN: !Ref ReceiverQueueArn
          SUREHOOK_RECEIVER_URL: !Ref ReceiverUrl
          # end generated
      Events:
        Messages:
          Type: SQS
          Properties:
            Queue: !GetAtt IngestQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !Ref IngestConcurrency }

  # The function never sends to this queue, so Lambda's recursion detection can stay on.
  ForwardTrigger:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasReceiver
    Properties:
      FunctionName: !Ref Ingest
      EventSourceArn: !Ref ReceiverQueueArn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: { MaximumConcurrency: !Ref IngestConcurrency }

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:PartiQLInsert
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:BatchWriteItem
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource:
                  - !GetAtt IngestQueue.Arn
                  - !If [HasReceiver, !Ref ReceiverQueueArn, !Ref AWS::NoValue]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !GetAtt FirstQueue.Arn
                  - !GetAtt IngestDeadLetterQueue.Arn
                  # For the replay of a forwarded event.
                  - !If [HasReceiver, !GetAtt RetryQueue.Arn, !Ref AWS::NoValue]
              # The receiving stack may have a KMS key of its own, and may change it. This opens only the queues above.
              - !If
                - HasReceiver
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:${AWS::AccountId}:key/*
                  Condition: { StringEquals: { "kms:ViaService": !Sub "sqs.${AWS::Region}.amazonaws.com" } }
                - !Ref AWS::NoValue

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Sender:
    Type: AWS::Serverless::Function
    # checkov:skip=CKV_AWS_115:Its triggers cap it, at FirstAttemptConcurrency and RetryConcurrency.
    # checkov:skip=CKV_AWS_116:Only queues invoke it, and they have a dead-letter queue.
    # checkov:skip=CKV_AWS_173:Its environment holds settings and the ARNs of secrets, and no secret.
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: surehook-sender }
    Properties:
      MemorySize: 128
      # The longest time-out that a policy can have, and 20 seconds for reads and writes.
      Timeout: 50
      Role: !GetAtt SenderRole.Arn
      LoggingConfig: { LogGroup: !Ref SenderLogs }
      VpcConfig: !If [InVpc, { SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds }, !Ref AWS::NoValue]
      # It sends to the queue that triggers it. The code ends each chain at eight messages, but
      # Lambda counts by batch, and could otherwise drop a young chain for an old one beside it.
      RecursiveLoop: Allow
      Environment:
        Variables:
          SUREHOOK_ENCRYPTION_KEY_SECRET: !GetAtt EncryptionKey.Id
          # begin generated settings of sender
          SUREHOOK_ALLOWED_PORTS: !Ref AllowedPorts
          SUREHOOK_ALLOW_HTTP: !Ref AllowHttp
          SUREHOOK_ALLOWED_NETWORKS: !Ref AllowedNetworks
          # end generated
      # No batching window: any above zero can delay a quiet queue by 20 seconds.
      Events:
        First:
          Type: SQS
          Properties:
            Queue: !GetAtt FirstQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            # Without a cap, a backlog takes 1,250 functions. That is more than the usual quota, so the API would get none.
            ScalingConfig: !If
              - HasFirstAttemptCap
              - MaximumConcurrency: !If [NamesFirstAttemptCap, !Ref FirstAttemptConcurrency, 500]
              - !Ref AWS::NoValue
        Retry:
          Type: SQS
          Properties:
            Queue: !GetAtt RetryQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !Ref RetryConcurrency }

  SenderRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: sender
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SenderLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:PartiQLUpdate
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt FirstQueue.Arn, !GetAtt RetryQueue.Arn]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt EncryptionKey.Id
              # Lambda itself makes these calls, and requires them on every resource.
              - !If
                - InVpc
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:DeleteNetworkInterface
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                  Condition: { "Null": { "lambda:SourceFunctionArn": "true" } }
                - !Ref AWS::NoValue

  SenderLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Sweeper:
    Type: AWS::Serverless::Function
    # checkov:skip=CKV_AWS_115:Only its schedule invokes it, once a minute.
    # checkov:skip=CKV_AWS_116:A tick carries no data, and the next sweep does the work of one that failed.
    # checkov:skip=CKV_AWS_117:It calls only AWS's own APIs.
    # checkov:skip=CKV_AWS_173:Its environment holds settings and the ARNs of secrets, and no secret.
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: surehook-sweeper }
    Properties:
      MemorySize: 512
      Timeout: 60
      Role: !GetAtt SweeperRole.Arn
      LoggingConfig: { LogGroup: !Ref SweeperLogs }
      # The next sweep is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Environment:
        Variables:
          # begin generated settings of sweeper
          SUREHOOK_MAIL_FROM: !Ref MailFrom
          SUREHOOK_OPERATOR_EMAIL: !Ref OperatorEmail
          SUREHOOK_PUBLIC_URL: !If [HasPublicUrl, !Ref PublicUrl, !If [HasDomain, !Sub "https://${DomainName}", !GetAtt ApiUrl.FunctionUrl]]
          SUREHOOK_SETTINGS_URL: !Ref SettingsUrl
          # end generated
      Events:
        EveryMinute:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: sweeper
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweeperLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:PartiQLInsert
                  - dynamodb:PartiQLUpdate
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:BatchWriteItem
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/due
                  - Name: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: [!GetAtt FirstQueue.Arn, !GetAtt RetryQueue.Arn]
              # The identity may be the address or its domain, and in the SES sandbox each recipient is one too.
              - !If
                - HasMailFrom
                - Effect: Allow
                  Action: ses:SendEmail
                  Resource: "*"
                  Condition: { StringEqualsIfExists: { "ses:FromAddress": !Ref MailFrom } }
                - !Ref AWS::NoValue

  SweeperLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # The functions can use the key only through these services, and so only on what their roles let them reach.
  KeyUse:
    Type: AWS::IAM::Policy
    Condition: HasKmsKey
    Properties:
      PolicyName: key
      Roles: [!Ref ApiRole, !Ref IngestRole, !Ref SenderRole, !Ref SweeperRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService:
                  - !Sub dynamodb.${AWS::Region}.amazonaws.com
                  - !Sub secretsmanager.${AWS::Region}.amazonaws.com
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition: { StringEquals: { "kms:ViaService": !Sub "sqs.${AWS::Region}.amazonaws.com" } }
          - Effect: Allow
            Action: [kms:Encrypt, kms:Decrypt, kms:GenerateDataKey, kms:DescribeKey]
            Resource: !Ref KmsKeyArn
            Condition: { StringEquals: { "kms:ViaService": !Sub "logs.${AWS::Region}.amazonaws.com" } }

  # Origin access control would make each client send a hash of its body. So CloudFront proves itself with this secret.
  OriginKey:
    Type: AWS::SecretsManager::Secret
    Condition: HasDomain
    Properties:
      Description: What CloudFront sends to Surehook in the header X-Surehook-Origin.
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  Distribution:
    Type: AWS::CloudFront::Distribution
    # checkov:skip=CKV_AWS_86:Access logs would store the tokens that are in the addresses of signed links.
    Condition: HasDomain
    Properties:
      DistributionConfig:
        Enabled: true
        Comment: !Sub Surehook, ${AWS::StackName}
        Aliases: [!Ref DomainName]
        HttpVersion: http2
        IPV6Enabled: true
        WebACLId: !If [HasWebAcl, !Ref WebAclArn, !Ref AWS::NoValue]
        ViewerCertificate:
          AcmCertificateArn: !Ref CertificateArn
          SslSupportMethod: sni-only
          MinimumProtocolVersion: TLSv1.2_2021
        Origins:
          - Id: function
            DomainName: !Select [2, !Split ["/", !GetAtt ApiUrl.FunctionUrl]]
            CustomOriginConfig: { OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2], HTTPPort: 80, HTTPSPort: 443 }
            OriginCustomHeaders:
              - { HeaderName: X-Surehook-Origin, HeaderValue: !Sub "{{resolve:secretsmanager:${OriginKey.Id}}}" }
        DefaultCacheBehavior:
          TargetOriginId: function
          # After a redirect, a key would already have travelled in clear, and its sender would not notice.
          ViewerProtocolPolicy: https-only
          AllowedMethods: [GET, HEAD, OPTIONS, PUT, PATCH, POST, DELETE]
          # AWS's policy CachingDisabled.
          CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
          # AWS's policy AllViewerExceptHostHeader. It also adds CloudFront-Viewer-Address, the caller's address.
          OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac
        # Errors have a caching time of their own, which is 10 seconds by default.
        CustomErrorResponses:
          - { ErrorCode: 400, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 403, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 404, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 405, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 414, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 500, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 501, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 502, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 503, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 504, ErrorCachingMinTTL: 0 }

  # It has no key by default, since an alarm cannot publish to a topic under AWS's key for SNS.
  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sender failed a message five times. Its delivery is still retried.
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

  IngestDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event on the ingest queue was not accepted. The ingest function's log says why.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt IngestDeadLetterQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FirstQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: First attempts are waiting for a sender.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt FirstQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # The age includes a delay of up to 15 minutes.
  RetryQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Retries and replays are waiting for a sender.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt RetryQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2700
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  IngestQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events are waiting on the ingest queue.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt IngestQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # A waiting event is counted at each try. The period is longer than the 3 minutes between two tries.
  ForwardsWaitingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasReceiver
    Properties:
      AlarmDescription: A source forwards to an account that does not exist. Its events wait for up to 14 days.
      Namespace: Surehook
      MetricName: ForwardsWaiting
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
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

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: It keeps crashing or timing out. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Api }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  IngestErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: It keeps crashing or timing out. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Ingest }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SenderErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: It keeps crashing or timing out. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Sender }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SweeperErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: It keeps crashing or timing out. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Sweeper }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ApiThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda keeps throttling it. Raise the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref Api }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SenderThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda keeps throttling it. Raise the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref Sender }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SweeperStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper has not run for 10 minutes, so long retries are not being made.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{ Name: FunctionName, Value: !Ref Sweeper }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  # Silence is the subscriptions that have lately stopped answering, less the attempts that were answered.
  # So it takes three at once, with next to nothing getting through; one dead endpoint never does it.
  EgressAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all attempts get no answer. Check the NAT gateway, routes and DNS.
      Namespace: Surehook
      MetricName: Silence
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 10
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # The sweeper gives this gauge once a day and at each lift, so the alarm keeps its state in between.
  HoldForgottenAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A hold has been on for over a day. See surehook holds list.
      Namespace: Surehook
      MetricName: HoldsOverADay
      Dimensions: [{ Name: Stack, Value: !Ref "AWS::StackName" }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
          {"widgets": [
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Events and deliveries", "stat": "Sum", "metrics": [
                ["Surehook", "Published", "Stack", "${AWS::StackName}"],
                ["Surehook", "Duplicates", "Stack", "${AWS::StackName}"],
                ["Surehook", "Delivered", "Stack", "${AWS::StackName}"],
                ["Surehook", "Failed", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Attempts", "stat": "Sum", "metrics": [
                ["Surehook", "Attempts", "Stack", "${AWS::StackName}"],
                ["Surehook", "AttemptsUnanswered", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Attempt time and lateness, p99", "stat": "p99", "metrics": [
                ["Surehook", "AttemptTime", "Stack", "${AWS::StackName}"],
                ["Surehook", "AttemptLateness", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Oldest message", "stat": "Maximum", "metrics": [
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${FirstQueue.QueueName}"],
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${RetryQueue.QueueName}"],
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${IngestQueue.QueueName}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Dead letters", "stat": "Maximum", "metrics": [
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}"],
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${IngestDeadLetterQueue.QueueName}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Sweeper", "stat": "Sum", "metrics": [
                ["Surehook", "Rescued", "Stack", "${AWS::StackName}"],
                ["Surehook", "Disabled", "Stack", "${AWS::StackName}"],
                ["Surehook", "MailFailed", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Errors", "stat": "Sum", "metrics": [
                ["Surehook", "Faults", "Stack", "${AWS::StackName}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Api}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Ingest}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Sender}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Sweeper}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Throttles", "stat": "Sum", "metrics": [
                ["AWS/Lambda", "Throttles", "FunctionName", "${Api}"],
                ["AWS/Lambda", "Throttles", "FunctionName", "${Ingest}"],
                ["AWS/Lambda", "Throttles", "FunctionName", "${Sender}"],
                ["AWS/Lambda", "Throttles", "FunctionName", "${Sweeper}"]]}},
            {"type": "metric", "width": 8, "properties": {"region": "${AWS::Region}", "period": 60,
              "title": "Concurrency", "stat": "Maximum", "metrics": [
                ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Api}"],
                ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Ingest}"],
                ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Sender}"],
                ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Sweeper}"]]}}
          ]}

Outputs:
  Url:
    Description: The API's address.
    Value: !If [HasPublicUrl, !Ref PublicUrl, !If [HasDomain, !Sub "https://${DomainName}", !GetAtt ApiUrl.FunctionUrl]]
  FunctionUrl:
    Description: The function's own address. With DomainName, it serves only CloudFront.
    Value: !GetAtt ApiUrl.FunctionUrl
  DistributionDomainName:
    Condition: HasDomain
    Description: Point DomainName at it, with a CNAME or an alias record.
    Value: !GetAtt Distribution.DomainName
  DistributionId:
    Condition: HasDomain
    Value: !Ref Distribution
  OriginKeySecret:
    Condition: HasDomain
    Value: !GetAtt OriginKey.Id
  AdminKeySecret:
    Description: Read it with aws secretsmanager get-secret-value --secret-id.
    Value: !GetAtt AdminKey.Id
  PublishKeySecret:
    Value: !GetAtt PublishKey.Id
  EncryptionKeySecret:
    Value: !GetAtt EncryptionKey.Id
  IngestQueueUrl:
    Description: Takes the body of POST /v1/events.
    Value: !Ref IngestQueue
  IngestQueueArn:
    Value: !GetAtt IngestQueue.Arn
  IngestDeadLetterQueueUrl:
    Value: !Ref IngestDeadLetterQueue
  IngestDeadLetterQueueArn:
    Value: !GetAtt IngestDeadLetterQueue.Arn
  AlarmTopicArn:
    Description: Subscribe your pager to it.
    Value: !Ref AlarmTopic
  DashboardUrl:
    Value: !Sub https://console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards:name=${Dashboard}
  TableName:
    Value: !If [UsesOwnTable, !Ref Table, !Ref ExistingTable]
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  SweeperFunction:
    Value: !Ref Sweeper
