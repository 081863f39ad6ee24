//! XChaCha20-Poly1305, with a random nonce before the ciphertext.

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};

use crate::entropy;
use crate::error::{Error, Result};

const NONCE_BYTES: usize = 24;

/// Encrypts `plaintext`, so that it decrypts only with the same `key` and `context`.
pub(crate) fn encrypt(key: &[u8; 32], context: &str, plaintext: &[u8]) -> Result<Vec<u8>> {
    let nonce: [u8; NONCE_BYTES] = entropy::random();
    let payload = Payload { msg: plaintext, aad: context.as_bytes() };
    let ciphertext =
        XChaCha20Poly1305::new(key.into()).encrypt(&nonce.into(), payload).map_err(Error::during("encrypt"))?;
    Ok([&nonce[..], &ciphertext].concat())
}

/// Returns the plaintext, or `None` if `sealed` is damaged or was encrypted with another key or `context`.
pub(crate) fn decrypt(key: &[u8; 32], context: &str, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, ciphertext) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    let payload = Payload { msg: ciphertext, aad: context.as_bytes() };
    XChaCha20Poly1305::new(key.into()).decrypt(&XNonce::from(*nonce), payload).ok()
}
