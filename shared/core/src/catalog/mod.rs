//! The catalog of event types: what each means, how its data looks, and what is refused for not being in it.

pub mod definition;
pub mod exact_json;
pub mod openapi_in;
pub mod openapi_out;
pub mod pattern_cost;
pub mod schema;
pub mod schema_cost;
pub mod sent_names;
pub mod standalone;
pub mod strictness;
pub mod yaml;
