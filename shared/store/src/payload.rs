//! An event's `data` or a received body, compressed for the table: DynamoDB bills each write by the kilobyte.

use std::cell::RefCell;

use serde_json::value::RawValue;
use surehook_core::event::{Event, MAX_DATA_BYTES};
use zstd::bulk::{Compressor, Decompressor};

use crate::error::{Error, Result};

thread_local! {
    // Setting up a context costs more than compressing a small event.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Compresses an event's `data`.
pub fn compress(data: &RawValue) -> Result<Vec<u8>> {
    compress_bytes(data.get().as_bytes())
}

pub fn compress_bytes(bytes: &[u8]) -> Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(bytes)).map_err(Error::during("compress an event"))
}

/// Reverses [`compress_bytes`], with no limit on the size.
pub fn decompress_body(compressed: &[u8]) -> Result<Vec<u8>> {
    zstd::decode_all(compressed).map_err(Error::during("decompress a body"))
}

/// Returns the event's `data`, decompressed.
pub fn data_of(event: &Event) -> Result<Box<RawValue>> {
    let bytes = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&event.data, MAX_DATA_BYTES));
    let bytes = bytes.map_err(Error::during("decompress an event"))?;
    serde_json::from_slice(&bytes).map_err(Error::during("read an event"))
}
