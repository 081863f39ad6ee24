//! The dashboard, without a browser. `tests/clients` has what needs one.

mod any_subscription;
mod basics;
mod branding;
mod forms;
mod links;
mod log;
mod missing;
mod on_call;
mod operator;
mod resends;
mod stale;
