//! Tests of the `surehook` binary as a process.

mod auditing;
mod catalog;
mod commands;
mod counting;
mod dev;
mod doctor;
mod from_svix;
mod moving;
mod on_call;
mod publishing;
mod running;
mod sources;
mod verifying;
