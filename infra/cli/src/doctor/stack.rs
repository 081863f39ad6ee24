//! Finds a stack's functions by their environment, which is the same whichever tool deployed them.

use std::collections::HashMap;

use aws_config::SdkConfig;
use aws_sdk_lambda::types::FunctionConfiguration;

use crate::doctor::report::{Finding, Problem, failure, unanswered, warning};

pub(crate) const DEPLOY_AGAIN: &str = "apply the Terraform module again. CloudFormation does not make again what was deleted \
    by hand: its drift detection shows what to put back";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Api,
    Ingest,
    Sender,
    Sweeper,
    Receiver,
    Reconciler,
}

const SENDING: &[Role] = &[Role::Api, Role::Ingest, Role::Sender, Role::Sweeper];
const RECEIVING: &[Role] = &[Role::Receiver, Role::Reconciler];

impl Role {
    fn of(variables: &HashMap<String, String>) -> Self {
        let has = |name: &str| variables.contains_key(&format!("SUREHOOK_{name}"));
        match (has("WORK_QUEUE_URL"), has("DEAD_LETTER_QUEUE_URL")) {
            (true, true) => Self::Reconciler,
            (true, false) => Self::Receiver,
            (false, true) => Self::Ingest,
            _ if has("PUBLISH_KEY_SECRET") => Self::Api,
            _ if has("ENCRYPTION_KEY_SECRET") => Self::Sender,
            _ => Self::Sweeper,
        }
    }

    pub(crate) fn is_scheduled(self) -> bool {
        matches!(self, Self::Sweeper | Self::Reconciler)
    }
}

pub(crate) struct Function {
    pub role: Role,
    pub name: String,
    pub arn: String,
    variables: HashMap<String, String>,
}

/// A queue that must trigger a function.
#[derive(Clone, Copy)]
pub(crate) struct Queue<'a> {
    /// What waits on it.
    pub holds: &'static str,
    /// `None` for the ingest queue, which its function knows only by its trigger.
    pub name: Option<&'a str>,
}

impl Function {
    fn within(stack: &str, function: FunctionConfiguration) -> Option<Self> {
        let variables = function.environment?.variables?;
        let (role, name, arn) = (Role::of(&variables), function.function_name?, function.function_arn?);
        (variables.get("SUREHOOK_STACK")? == stack).then_some(Self { role, name, arn, variables })
    }

    pub(crate) fn queues(&self) -> Vec<Queue<'_>> {
        let at = |variable: &str| self.variables.get(variable).and_then(|url| url.rsplit('/').next());
        match self.role {
            Role::Ingest => vec![Queue { holds: "ingested events", name: None }],
            Role::Sender => vec![
                Queue { holds: "first attempts", name: at("SUREHOOK_QUEUE_URL") },
                Queue { holds: "retries", name: at("SUREHOOK_RETRY_QUEUE_URL") },
            ],
            _ => Vec::new(),
        }
    }
}

pub(crate) struct Stack {
    pub name: String,
    /// There is at least one.
    pub functions: Vec<Function>,
}

impl Stack {
    pub(crate) async fn find(aws: &SdkConfig, name: &str) -> Result<Self, Problem> {
        let region = aws.region().ok_or_else(|| failure("no region is set", "pass --region, or set AWS_REGION"))?;
        let all = aws_sdk_lambda::Client::new(aws).list_functions().into_paginator().items().send().try_collect();
        let all = all.await.map_err(unanswered("lambda:ListFunctions"))?;
        let mut functions: Vec<Function> = all.into_iter().filter_map(|one| Function::within(name, one)).collect();
        if functions.is_empty() {
            let what = format!("no function in {region} belongs to a Surehook stack named {name}");
            return Err(failure(what, "check the name, the region, and the account of your credentials"));
        }
        functions.sort_by_key(|function| function.role);
        Ok(Self { name: name.to_owned(), functions })
    }

    pub(crate) fn is_sending(&self) -> bool {
        SENDING.contains(&self.functions[0].role)
    }

    pub(crate) fn is_whole(&self) -> Finding {
        let (side, roles) = if self.is_sending() { ("sending", SENDING) } else { ("receiving", RECEIVING) };
        match roles.iter().find(|role| self.functions.iter().all(|function| function.role != **role)) {
            Some(role) => Err(failure(format!("{} has no function {role:?}", self.name), DEPLOY_AGAIN)),
            None => Ok(format!("{} has the {} functions of the {side} side", self.name, roles.len())),
        }
    }

    pub(crate) fn mail_from(&self) -> Option<&str> {
        self.setting("SUREHOOK_MAIL_FROM")
    }

    /// A trial at another deployment's address says nothing of this one.
    pub(crate) fn is_at(&self, url: &str) -> Finding {
        match self.setting("SUREHOOK_PUBLIC_URL").map(|own| own.trim_end_matches('/')) {
            Some(own) if own != url => Err(warning(
                format!("the trial goes to {url}, but {} is at {own}", self.name),
                "set SUREHOOK_URL to the stack's output Url, unless both lead to it",
            )),
            _ => Ok(format!("the trial goes to {}", self.name)),
        }
    }

    fn setting(&self, variable: &str) -> Option<&str> {
        let mut values = self.functions.iter().filter_map(|function| function.variables.get(variable));
        values.find(|value| !value.is_empty()).map(String::as_str)
    }
}
