//! XChaCha20-Poly1305, with a random nonce before the ciphertext.

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};

use crate::error::{Error, Result};

const NONCE_BYTES: usize = 24;

pub(crate) fn encrypt(key: &[u8; 32], context: &str, msg: &[u8]) -> Result<Vec<u8>> {
    let nonce: [u8; NONCE_BYTES] = rand::random();
    let sealed = XChaCha20Poly1305::new(key.into()).encrypt(&nonce.into(), Payload { msg, aad: context.as_bytes() });
    Ok([&nonce[..], &sealed.map_err(Error::during("encrypt"))?].concat())
}

/// `None` with another key or another `context`.
pub(crate) fn decrypt(key: &[u8; 32], context: &str, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    XChaCha20Poly1305::new(key.into()).decrypt(&XNonce::from(*nonce), Payload { msg, aad: context.as_bytes() }).ok()
}
