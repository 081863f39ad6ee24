//! How a function starts on Lambda: its logs, its AWS clients, and the resources that it is given.

use std::sync::Arc;
use std::time::Duration;

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_dynamodb::config::SharedCredentialsProvider;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use surehook_core::timing::CALL_TIMEOUT;
use surehook_core::value::invalid::Invalid;
use surehook_http::fetcher::GuardedFetcher;
use surehook_http::origin::OriginGuard;
use surehook_service::context::Context;
use surehook_service::inbound::inbox::Inbox;
use surehook_service::settings::environment::Environment;
use surehook_service::settings::generated::Settings;
#[expect(clippy::disallowed_types, reason = "this is where a function gets its clock")]
use surehook_store::clock::{Clock, SystemClock};
use surehook_store::db::dynamo::DynamoDb;
use surehook_store::guard::{Guard, SystemResolver};
use surehook_store::keyring::Keyring;
use surehook_store::mail::Ses;
use surehook_store::metrics::Metrics;
use surehook_store::queue::{Queue, Sqs};
use surehook_store::secret_source::{KeyList, ManagedSecret, SecretSource};
use surehook_store::table::Table;
use surehook_store::wake::Queues;
use tracing::Level;

/// A function's surroundings on Lambda. It makes the function's clients from the environment's variables.
pub struct Lambda<'a> {
    pub env: Environment<'a>,
    config: SdkConfig,
    /// The stack's name, which is the dimension of every metric.
    stack: String,
    pub metrics: Metrics,
}

/// Builds the SDK's settings from the environment, where Lambda puts the role's credentials and the region. The SDK's
/// own loader would also look in files, STS and the metadata service, and the code for that would slow every cold
/// start.
fn sdk_config(env: Environment<'_>) -> Result<SdkConfig, Invalid> {
    // The SDK would wait five minutes on a connection that went stale while the function was frozen.
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(3));
    let mut config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(env.required::<String>("AWS_REGION")?))
        .credentials_provider(SharedCredentialsProvider::new(EnvironmentVariableCredentialsProvider::new()))
        .timeout_config(timeouts.operation_timeout(CALL_TIMEOUT).build())
        // The table's client replaces these retry settings with its own.
        .retry_config(RetryConfig::standard().with_max_attempts(10).with_initial_backoff(Duration::from_millis(50)));
    config.set_endpoint_url(env.optional("AWS_ENDPOINT_URL")?).set_use_fips(env.optional("AWS_USE_FIPS_ENDPOINT")?);
    Ok(config.build())
}

impl Lambda<'static> {
    /// Sets up logging, and reads the process's environment.
    pub async fn start() -> Result<Self, Invalid> {
        use tracing_subscriber::filter::Targets;
        use tracing_subscriber::prelude::*;

        // The level applies only to Surehook's own crates: at debug the SDK would log items, and with them payloads.
        let level: Level = Environment::PROCESS.optional("SUREHOOK_LOG")?.unwrap_or(Level::INFO);
        let json = tracing_subscriber::fmt::layer().json().flatten_event(true).without_time().with_target(false);
        let filter = Targets::new().with_default(Level::WARN).with_target("surehook", level);
        tracing_subscriber::registry().with(json.with_span_list(false)).with(filter).init();

        Self::new(Environment::PROCESS, sdk_config(Environment::PROCESS)?)
    }

    /// Prepares `router` for a Function URL. If the stack has a domain name, only CloudFront may call it.
    pub fn behind_function_url(self, mut router: Router) -> Result<Router, Invalid> {
        const ORIGIN_SECRET: &str = "SUREHOOK_ORIGIN_SECRET";
        if self.env.optional::<String>(ORIGIN_SECRET)?.is_some() {
            let secrets = KeyList(self.secret(ORIGIN_SECRET)?);
            let allows_function_url = self.env.optional("SUREHOOK_ALLOW_FUNCTION_URL")?.unwrap_or(false);
            router = OriginGuard { secrets, allows_function_url }.before(router);
        }
        Ok(self.metered(router))
    }

    /// Makes `router` log the metrics after each request. Lambda counts an answer of 500 or 503 as a success, so such
    /// answers are counted here, as `Faults`.
    fn metered(self, router: Router) -> Router {
        let lambda: &Self = Box::leak(Box::new(self));
        router.layer(from_fn(move |request: Request, next: Next| {
            lambda.invoke(async move {
                let response = next.run(request).await;
                // The Svix-compatible API answers 500 where Surehook's own answers 503.
                let faults = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::INTERNAL_SERVER_ERROR];
                lambda.metrics.count("Faults", faults.contains(&response.status()).into());
                response
            })
        }))
    }
}

impl<'a> Lambda<'a> {
    pub fn new(env: Environment<'a>, config: SdkConfig) -> Result<Self, Invalid> {
        Ok(Self { env, config, stack: env.required("SUREHOOK_STACK")?, metrics: Metrics::default() })
    }

    pub(crate) fn table(&self) -> Result<Table, Invalid> {
        // `Table` applies its own time-outs, which differ from call to call.
        let timeouts = TimeoutConfig::builder().disable_operation_timeout().build();
        let config = aws_sdk_dynamodb::config::Builder::from(&self.config).timeout_config(timeouts);
        Ok(Table::new(Arc::new(DynamoDb::new(config, self.env.required("SUREHOOK_TABLE")?))))
    }

    /// Returns the queue whose URL is in the environment variable `variable`.
    pub fn queue(&self, variable: &str) -> Result<Arc<dyn Queue>, Invalid> {
        Ok(Arc::new(Sqs { client: aws_sdk_sqs::Client::new(&self.config), url: self.env.required(variable)? }))
    }

    fn optional_queue(&self, variable: &str) -> Result<Option<Arc<dyn Queue>>, Invalid> {
        self.env.optional::<String>(variable)?.map(|_| self.queue(variable)).transpose()
    }

    /// Returns the secret whose ARN is in the environment variable `variable`. The secret is read when it is first
    /// needed.
    pub fn secret(&self, variable: &str) -> Result<Arc<dyn SecretSource>, Invalid> {
        let client = aws_sdk_secretsmanager::Client::new(&self.config);
        Ok(Arc::new(ManagedSecret::new(client, self.env.required(variable)?)))
    }

    pub fn keyring(&self) -> Result<Keyring, Invalid> {
        Ok(Keyring(KeyList(self.secret("SUREHOOK_ENCRYPTION_KEY_SECRET")?)))
    }

    pub fn guard(&self) -> Result<Guard, Invalid> {
        Ok(Guard { rules: Settings::read(self.env)?.url_rules(), resolver: Arc::new(SystemResolver) })
    }

    pub fn mailer(&self) -> Arc<Ses> {
        Arc::new(Ses(aws_sdk_sesv2::Client::new(&self.config)))
    }

    /// Returns the context for the use cases of the sending side.
    pub fn cx(&self) -> Result<Context, Invalid> {
        Ok(Context {
            table: self.table()?,
            queues: Queues { first: self.queue("SUREHOOK_QUEUE_URL")?, later: self.queue("SUREHOOK_RETRY_QUEUE_URL")? },
            clock: Arc::new(SystemClock),
            settings: Arc::new(Settings::read(self.env)?),
            metrics: self.metrics.clone(),
            spans: Default::default(),
            caches: Default::default(),
            pinned_ids: None,
            requester: None,
        })
    }

    /// Returns the context for the use cases of the receiving side.
    pub fn inbox(&self) -> Result<Inbox, Invalid> {
        const ADMIN_KEY: &str = "SUREHOOK_ADMIN_KEY_SECRET";
        let admin_keys = match self.env.optional::<String>(ADMIN_KEY)? {
            Some(_) => KeyList(self.secret(ADMIN_KEY)?),
            // The reconciler is given no admin key. With an empty list, no key opens the inbound log.
            None => KeyList::fixed(""),
        };
        let work = self.queue("SUREHOOK_WORK_QUEUE_URL")?;
        let sources = self.secret("SUREHOOK_SOURCES_SECRET")?;
        Ok(Inbox {
            admin_keys,
            fetcher: Arc::new(GuardedFetcher { guard: self.guard()?, extra_roots: Vec::new() }),
            forwards: self.optional_queue("SUREHOOK_FORWARD_QUEUE_URL")?,
            public_url: self.env.optional("SUREHOOK_PUBLIC_URL")?,
            ..Inbox::new(self.table()?, work, sources, Arc::new(SystemClock), self.metrics.clone())
        })
    }

    /// Runs one invocation, and logs its metrics before returning, since Lambda freezes the function once the handler
    /// has returned.
    pub async fn invoke<T>(&self, handler: impl Future<Output = T>) -> T {
        let result = handler.await;
        if let Some(line) = self.metrics.take(&self.stack, SystemClock.now()) {
            println!("{line}");
        }
        result
    }
}
