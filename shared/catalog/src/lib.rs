//! The catalog of event types: what each means, how its data looks, and what is refused for not being in it.

pub mod definition;
pub mod exact_json;
pub mod openapi_in;
pub mod openapi_out;
mod pattern_cost;
pub mod schema;
mod schema_cost;
mod sent_names;
mod standalone;
pub mod strictness;
mod yaml;
