//! Stores a field as compressed JSON, with `#[serde(with = "packed")]`. Writes are billed by the kilobyte, and DynamoDB's
//! own maps and lists take many times the room.

use serde::de::DeserializeOwned;
use serde::{Deserializer, Serialize, Serializer, de, ser};

use crate::payload;

pub(crate) fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    let json = serde_json::to_vec(value).map_err(ser::Error::custom)?;
    to.serialize_bytes(&payload::compress_bytes(&json).map_err(ser::Error::custom)?)
}

pub(crate) fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    let bytes: Vec<u8> = serde_bytes::deserialize(from)?;
    let json = payload::decompress_body(&bytes).map_err(de::Error::custom)?;
    serde_json::from_slice(&json).map_err(de::Error::custom)
}
