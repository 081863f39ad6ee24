//! Turns what was counted into dollars, at us-east-1's list prices for x86.

/// For one delivery.
pub(crate) struct Used {
    pub write_units: f64,
    pub read_units: f64,
    pub queue_requests: f64,
    pub api_invocations: f64,
    pub sender_invocations: f64,
    /// Rounds of AWS calls that a publish waits for.
    pub api_rounds: f64,
    pub attempts: f64,
    pub cpu_seconds: f64,
    /// With DynamoDB's 100 bytes for each item.
    pub stored_bytes: f64,
}

// Dollars a million.
const WRITE_UNIT: f64 = 0.625;
const READ_UNIT: f64 = 0.125;
const QUEUE_REQUEST: f64 = 0.40;
const FAIR_QUEUING: f64 = 0.10;
const INVOCATION: f64 = 0.20;
const SECRET_READ: f64 = 5.0;
const GB_SECOND: f64 = 16.6667;
// Dollars a gigabyte, and a month.
const LOGS: f64 = 0.50;
const STORAGE: f64 = 0.25;
const BACKUPS: f64 = 0.20;

// Assumed, since loopback cannot show them.
const AWS_CALL_SECONDS: f64 = 0.008;
const ENDPOINT_SECONDS: f64 = 0.1;
// Our lines, and 100 bytes on each for what Lambda and CloudWatch add. At the default
// `LambdaLogLevel`, an invocation logs none of Lambda's own.
const ATTEMPT_LOG_BYTES: f64 = 370.0;
const API_LOG_BYTES: f64 = 290.0;
const SENDER_LOG_BYTES: f64 = 590.0;
/// Lambda gives a whole core to 1,769 MB, and a share to less, so CPU costs the same at any size.
const GB_A_CORE: f64 = 1769.0 / 1024.0;

fn gigabytes(bytes_each: f64) -> f64 {
    bytes_each * 1e6 / f64::from(1 << 30)
}

impl Used {
    /// Dollars a million deliveries.
    pub(crate) fn bill(&self) -> [(&'static str, f64); 6] {
        let waiting = self.api_invocations * 0.25 * self.api_rounds * AWS_CALL_SECONDS
            + self.sender_invocations * 0.125 * (3.0 * AWS_CALL_SECONDS + ENDPOINT_SECONDS);
        let invocations = self.api_invocations + self.sender_invocations;
        let logged = self.attempts * ATTEMPT_LOG_BYTES
            + self.api_invocations * API_LOG_BYTES
            + self.sender_invocations * SENDER_LOG_BYTES;
        [
            ("writes", self.write_units * WRITE_UNIT),
            ("reads", self.read_units * READ_UNIT),
            ("queues", self.queue_requests * (QUEUE_REQUEST + FAIR_QUEUING)),
            ("Lambda", invocations * INVOCATION + (waiting + self.cpu_seconds * GB_A_CORE) * GB_SECOND),
            ("logs", gigabytes(logged) * LOGS),
            ("storage", gigabytes(self.stored_bytes) * STORAGE),
        ]
    }

    pub(crate) fn backups(&self) -> f64 {
        gigabytes(self.stored_bytes) * BACKUPS
    }
}

/// Dollars a month for the sending stack with nothing to do.
pub(crate) fn idle(read_units_a_sweep: f64) -> [(&'static str, f64); 3] {
    // Lambda keeps five long polls of 20 s open on each of the three queues, since they are capped.
    let (minutes, polls_a_minute) = (30.0 * 24.0 * 60.0 / 1e6, 15.0 * 3.0);
    let sweep = read_units_a_sweep * READ_UNIT + INVOCATION + 0.5 * 0.1 * GB_SECOND + gigabytes(API_LOG_BYTES) * LOGS;
    [("secrets", 3.0 * 0.40), ("empty polls", minutes * polls_a_minute * QUEUE_REQUEST), ("sweeps", minutes * sweep)]
}

/// The same for the receiving stack, if each run of the reconciler reads the sources' secret and takes 100 ms.
pub(crate) fn idle_receiving(read_units_a_run: f64) -> [(&'static str, f64); 2] {
    let runs = 30.0 * 24.0 * 12.0 / 1e6;
    let run = read_units_a_run * READ_UNIT + SECRET_READ + INVOCATION + 0.5 * 0.1 * GB_SECOND;
    [("secrets", 2.0 * 0.40), ("the reconciler", runs * run)]
}

pub(crate) fn total(bill: &[(&str, f64)]) -> f64 {
    bill.iter().map(|(_, dollars)| dollars).sum()
}

pub(crate) fn itemized(bill: &[(&str, f64)]) -> String {
    let items: Vec<String> = bill.iter().map(|(name, dollars)| format!("{name} {dollars:.2}")).collect();
    format!("${:.2}: {}", total(bill), items.join(", "))
}
