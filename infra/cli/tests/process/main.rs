//! Tests of the `surehook` binary as a process.

mod commands;
mod dev;
mod moving;
mod on_call;
mod publishing;
mod running;
mod sources;
mod verifying;
