//! What the doctor finds, printed as it is found.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Display;

use anyhow::{Result, ensure};
use aws_sdk_lambda::error::ProvideErrorMetadata;
use serde_json::json;

use crate::output::{Output, print, printable};

/// The result of one check: what is in order, in words, or else the problem.
pub(crate) type CheckResult = Result<String, CheckProblem>;

/// Something that a check found to be wrong.
pub(crate) struct CheckProblem {
    /// Whether the problem fails the command. Otherwise it is a warning.
    is_failure: bool,
    pub what: String,
    /// What the user can do about the problem.
    fix: String,
}

/// A problem that fails the command.
pub(crate) fn failure(what: impl Display, fix: impl Display) -> CheckProblem {
    CheckProblem { is_failure: true, what: what.to_string(), fix: fix.to_string() }
}

/// A problem that does not change the exit status.
pub(crate) fn warning(what: impl Display, fix: impl Display) -> CheckProblem {
    CheckProblem { is_failure: false, ..failure(what, fix) }
}

/// Returns a function that turns the error of a call to AWS into a problem. `action` is the call's name in IAM.
pub(crate) fn aws_failure<E: ProvideErrorMetadata + Error + 'static>(
    action: &'static str,
) -> impl Fn(E) -> CheckProblem {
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

pub(crate) struct DoctorReport {
    output: Output,
    /// How a fix calls the AWS CLI, so that it reaches the account and the region that were checked.
    aws_command: String,
    failures: Cell<usize>,
}

impl DoctorReport {
    pub(crate) fn new(output: Output, aws_command: String) -> Self {
        Self { output, aws_command, failures: Cell::new(0) }
    }

    /// Prints the result of the check named `check`, and counts it if it is a failure.
    pub(crate) fn add(&self, check: &str, finding: CheckResult) {
        let (status, what, fix) = match finding {
            Ok(what) => ("ok", what, None),
            Err(CheckProblem { is_failure, what, fix }) => {
                self.failures.set(self.failures.get() + usize::from(is_failure));
                let status = if is_failure { "failed" } else { "warning" };
                (status, what, Some(fix.replace("aws ", &self.aws_command)))
            }
        };

        let lines = if self.output.json {
            json!({"check": check, "status": status, "detail": what, "fix": fix}).to_string()
        } else {
            let fix = fix.map(|fix| format!("\n{:25}fix: {}", "", printable(&fix))).unwrap_or_default();
            format!("{status:9}{check:16}{}{fix}", printable(&what))
        };
        // A closed pipe must neither keep the trial's account from being removed, nor hide a failure.
        _ = print(lines);
    }

    /// Fails if any check has failed.
    pub(crate) fn verdict(&self) -> Result<()> {
        let failures = self.failures.get();
        ensure!(failures == 0, "{failures} of the checks failed");
        Ok(())
    }
}
