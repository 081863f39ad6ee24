pub mod commit;
pub mod transport;
