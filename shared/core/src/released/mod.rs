//! What was released, and has since been renamed or replaced. Surehook itself uses none of it.

mod renamed;
pub mod trim;
