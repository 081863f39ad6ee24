//! What the doctor finds, printed as it is found.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Display;

use anyhow::{Result, ensure};
use aws_sdk_lambda::error::ProvideErrorMetadata;
use serde_json::json;

use crate::output::{Output, plain, print};

/// What is as it should be, in words, or else what is not.
pub(crate) type Finding = Result<String, Problem>;

pub(crate) struct Problem {
    is_failure: bool,
    pub what: String,
    fix: String,
}

pub(crate) fn failure(what: impl Display, fix: impl Display) -> Problem {
    Problem { is_failure: true, what: what.to_string(), fix: fix.to_string() }
}

/// It leaves the exit status alone.
pub(crate) fn warning(what: impl Display, fix: impl Display) -> Problem {
    Problem { is_failure: false, ..failure(what, fix) }
}

/// For a call to AWS that failed. `action` is its name in IAM.
pub(crate) fn unanswered<E: ProvideErrorMetadata + Error + 'static>(action: &'static str) -> impl Fn(E) -> Problem {
    move |error| match error.code() {
        Some(code) => failure(
            format!("AWS refused {action}: {code}: {}", error.message().unwrap_or_default()),
            format!("use credentials that are current, and that allow {action}"),
        ),
        None => {
            let cause = anyhow::Chain::new(&error).last().map(ToString::to_string).unwrap_or_default();
            let fix = "check that `aws sts get-caller-identity` works in this shell, or pass --profile";
            failure(format!("could not call {action}: {cause}"), fix)
        }
    }
}

pub(crate) struct Report {
    output: Output,
    /// How a fix calls the AWS CLI, so that it reaches the account and the region that were checked.
    aws_command: String,
    failures: Cell<usize>,
}

impl Report {
    pub(crate) fn new(output: Output, aws_command: String) -> Self {
        Self { output, aws_command, failures: Cell::new(0) }
    }

    pub(crate) fn add(&self, check: &str, finding: Finding) {
        let (status, what, fix) = match finding {
            Ok(what) => ("ok", what, None),
            Err(Problem { is_failure, what, fix }) => {
                self.failures.set(self.failures.get() + usize::from(is_failure));
                (if is_failure { "failed" } else { "warning" }, what, Some(fix.replace("aws ", &self.aws_command)))
            }
        };
        let lines = if self.output.json {
            json!({"check": check, "status": status, "detail": what, "fix": fix}).to_string()
        } else {
            let fix = fix.map(|fix| format!("\n{:25}fix: {}", "", plain(&fix))).unwrap_or_default();
            format!("{status:9}{check:16}{}{fix}", plain(&what))
        };
        // A closed pipe must neither keep the trial's account from being removed, nor hide a failure.
        _ = print(lines);
    }

    pub(crate) fn verdict(&self) -> Result<()> {
        let failures = self.failures.get();
        ensure!(failures == 0, "{failures} of the checks failed");
        Ok(())
    }
}
