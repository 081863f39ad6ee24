//! Sends a webhook through a deployment, in an account that is made for it and removed afterwards.

use std::time::Duration;

use anyhow::Result;
use reqwest::{Method, Url};
use serde_json::{Value, json};
use surehook_core::value::ids::AccountId;
use surehook_store::fresh;
use tokio::time::{Instant, sleep};

use crate::client::{Client, Failure, patiently, text};
use crate::doctor::report::{Finding, Problem, Report, failure, warning};
use crate::stopping;

/// After two minutes the sweeper sends a second message, by the other queue. That would hide a trigger that is off.
const LONGEST_ATTEMPT_WAIT: Duration = Duration::from_secs(90);
const SUBSCRIPTION: &str = "/v1/webhooks/doctor";
const WITH_STACK: &str = "`surehook doctor --stack NAME` says whether it is on. If it is, read";

pub(crate) async fn run(api: &Client, endpoint: Option<Url>, wait: Duration, report: &Report) -> Result<()> {
    // Nothing is made until the API is known to be there.
    if let Err(refusal) = api.get("/v1/accounts", &[("limit", 1)]).await {
        return end_with(refusal, report);
    }
    let account: AccountId = format!("surehook-doctor-{}", fresh::uid()).parse()?;
    // From here on a signal waits its turn, so that the account is not made after its removal.
    let stopped = stopping::signal()?;
    let fields = json!({"name": "Made by surehook doctor", "policy": {"preset": "full", "retryDelays": []}});
    match api.call(Method::PUT, &format!("/v1/accounts/{account}"), fields).await {
        Ok(_) => report.add("API", Ok(format!("{} answers, and takes the admin key", api.url))),
        Err(refusal) => {
            // A call that got no answer may have worked.
            if refusal.is_passing() {
                report.add("clean-up", remove(api, &account).await);
            }
            return end_with(refusal, report);
        }
    }
    let trial = Trial { api: api.for_account(account.clone()), endpoint, wait, report };
    tokio::select! {
        () = trial.run(&account) => {}
        () = stopped => report.add("trial", Err(failure("it was stopped", "run it again"))),
    }
    report.add("clean-up", remove(api, &account).await);
    Ok(())
}

/// The refusal sets the exit status, as in any other command.
fn end_with(refusal: Failure, report: &Report) -> Result<()> {
    report.add("API", Err(explained(&refusal)));
    Err(refusal.into())
}

fn explained(refusal: &Failure) -> Problem {
    let fix = match refusal {
        Failure::Refused { status: 401 | 403, .. } => {
            "set SUREHOOK_KEY to the admin key, which is in the secret AdminKeySecret. `surehook dev` prints its own"
        }
        Failure::Refused { status: 429, .. } => "raise Lambda's quota of concurrent executions",
        Failure::Refused { status: 500.., .. } => {
            "search the API function's log for ERROR. A function with a wrong setting does not start, and names it there"
        }
        _ => "set SUREHOOK_URL to the output Url of the sending side",
    };
    failure(refusal, fix)
}

impl From<Failure> for Problem {
    fn from(refusal: Failure) -> Self {
        explained(&refusal)
    }
}

async fn remove(api: &Client, account: &AccountId) -> Finding {
    let path = format!("/v1/accounts/{account}");
    match patiently(async || api.call(Method::DELETE, &path, json!({})).await).await {
        Ok(_) | Err(Failure::Refused { status: 404, .. }) => Ok("the trial's account is removed".into()),
        Err(refusal) => Err(failure(
            format!("the account {account} may be left: {refusal}"),
            format!("surehook accounts delete {account} --yes"),
        )),
    }
}

struct Trial<'a> {
    /// It acts for the trial's account.
    api: Client,
    endpoint: Option<Url>,
    wait: Duration,
    report: &'a Report,
}

impl Trial<'_> {
    async fn run(&self, account: &AccountId) {
        if let Err(problem) = self.subscribe().await {
            return self.report.add("subscription", Err(problem));
        }
        let deliveries = async {
            if let Err(problem) = self.deliver(account).await {
                self.report.add("first attempt", Err(problem));
            }
        };
        tokio::join!(deliveries, async { self.report.add("sweep", self.sweep().await) });
    }

    fn target(&self) -> String {
        self.endpoint.as_ref().map_or_else(|| format!("{}/healthz", self.api.url), Url::to_string)
    }

    async fn subscribe(&self) -> Result<(), Problem> {
        match self.api.call(Method::POST, "/v1/webhooks", json!({"id": "doctor", "url": self.target()})).await {
            Ok(_) => Ok(()),
            Err(Failure::Refused { status: 422, detail }) => {
                Err(failure(detail, "pass --endpoint with a URL that this deployment may send to"))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// One delivery by each of the sender's two queues.
    async fn deliver(&self, account: &AccountId) -> Result<(), Problem> {
        let first = self.publish(account).await?;
        self.report.add("first attempt", Ok(self.attempt(&first, "first attempts").await?));
        let again = async {
            let path = format!("/v1/deliveries/{}/redeliver", text(&first["id"]));
            self.attempt(&self.api.call(Method::POST, &path, json!({})).await?, "retries").await
        };
        self.report.add("redelivery", again.await);
        Ok(())
    }

    /// Returns the delivery's row.
    async fn publish(&self, account: &AccountId) -> Result<Value, Problem> {
        let event = json!({"account": account, "type": "surehook.doctor", "data": {}});
        match self.api.call(Method::POST, "/v1/events", event).await {
            Ok(_) => Ok(self.api.get("/v1/deliveries", &()).await?["data"][0].take()),
            // Registering the type would show it to every customer.
            Err(Failure::Refused { status: 422, detail }) => {
                let fix = "to try publishing too, run: surehook event-types put surehook.doctor --description Test";
                self.report.add("publish", Err(warning(format!("a ping is sent instead, since {detail}"), fix)));
                Ok(self.api.call(Method::POST, &format!("{SUBSCRIPTION}/ping"), json!({})).await?)
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// `queue` names what waits on the queue that the row goes by.
    async fn attempt(&self, row: &Value, queue: &str) -> Finding {
        let (path, wait) = (format!("/v1/deliveries/{}", text(&row["id"])), self.wait.min(LONGEST_ATTEMPT_WAIT));
        let began = Instant::now();
        let row = self.watch(&path, wait, |row| row["status"] != "pending" || row["held"] == true).await?;
        let (status, error) = (&row["responseStatus"], text(&row["error"]));
        match text(&row["status"]) {
            "pending" if row["held"] == true => {
                Err(failure("a hold keeps it from starting", "see `surehook holds list`, and lift it when you can"))
            }
            "pending" => Err(failure(
                format!("no attempt was made in {} s, so the sender is not running for {queue}", wait.as_secs()),
                format!("turn on the sender's trigger for {queue}. {WITH_STACK} the sender's log"),
            )),
            "delivered" => Ok(format!("the endpoint answered {status} within {} s", began.elapsed().as_secs() + 1)),
            _ if status.is_null() => Err(failure(
                format!("the attempt got no answer: {error}"),
                "check that the endpoint is up. In a VPC, check the NAT gateway, routes and security groups",
            )),
            _ => Err(failure(format!("the attempt failed: {error}"), "pass --endpoint with a URL that answers 2xx")),
        }
    }

    /// Only a sweep ends a job. This one matches no event, so it sends nothing.
    async fn sweep(&self) -> Finding {
        let (path, began) = (format!("{SUBSCRIPTION}/replay"), Instant::now());
        let nothing = json!({"since": "2020-01-01T00:00:00Z", "type": "surehook.none"});
        let job = self.api.call(Method::POST, &path, nothing).await?;
        let path = format!("/v1/replays/{}", text(&job["id"]));
        let job = self.watch(&path, self.wait, |job| job["status"] != "running").await?;
        match text(&job["status"]) {
            "done" => Ok(format!("the sweeper ran a job within {} s", began.elapsed().as_secs() + 1)),
            "running" => Err(failure(
                format!("the sweeper ran no job in {} s, though it should run each minute", self.wait.as_secs()),
                format!("turn on the sweeper's schedule. {WITH_STACK} the sweeper's log"),
            )),
            _ => Err(failure(format!("the job stopped: {}", text(&job["error"])), "read the sweeper's log")),
        }
    }

    /// Reads `path` until `is_over`, or for as long as `wait`, and returns what it read last.
    async fn watch(&self, path: &str, wait: Duration, is_over: impl Fn(&Value) -> bool) -> Result<Value, Failure> {
        let began = Instant::now();
        loop {
            let found = patiently(async || self.api.get(path, &()).await).await?;
            if is_over(&found) || began.elapsed() >= wait {
                return Ok(found);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}
