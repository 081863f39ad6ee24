pub mod job;
pub mod operator_job;
