//! The dashboard, without a browser. `tests/clients` has what needs one.

mod basics;
mod branding;
mod forms;
mod links;
mod log;
mod operator;
mod outages;
