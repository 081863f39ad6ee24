//! The catalog of event types: what each type means, how its data looks, and what is refused for not being in the
//! catalog.
//!
//! A type's entry is its [`definition`]. Its JSON Schemas are compiled in [`schema`], which first refuses any that
//! could be slow to check. [`strictness`] says how much of the catalog is enforced. [`openapi_in`] and [`openapi_out`]
//! read and write the catalog as OpenAPI. Schemas and examples are held as [`exact_json`], which keeps numbers as they
//! were written.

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
