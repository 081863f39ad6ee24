//! The catalog of event types: what each means, how its data looks, and what is refused for not being in it.

pub mod definition;
pub mod openapi_in;
pub mod openapi_out;
pub mod schema;
pub(crate) mod schema_cost;
pub(crate) mod standalone;
pub mod strictness;
