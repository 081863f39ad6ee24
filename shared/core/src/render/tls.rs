//! A subscription's own certificate authorities and client certificate. The same code parses them when they are saved
//! and when an attempt is sent.

use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use x509_parser::certificate::X509CertificateParser;
use x509_parser::nom::Parser;

use crate::value::invalid::InvalidField;
use crate::value::time::{Time, seconds};

/// The limit on all three fields together. It is low, since each publish reads all of an account's subscriptions.
const MAX_BYTES: usize = 24 * 1024;

/// In PEM.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `ca`, or `certificate` and `key`")]
pub struct Tls {
    /// Authorities to trust besides the public ones.
    pub ca: Option<String>,
    /// The client's certificate, followed by any intermediate ones.
    pub certificate: Option<String>,
    /// Its private key, without a passphrase.
    pub key: Option<String>,
}

impl Tls {
    pub(crate) fn field_names(&self) -> Vec<String> {
        self.fields().map(|(name, _)| name.to_owned()).collect()
    }

    fn fields(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let fields = [("ca", &self.ca), ("certificate", &self.certificate), ("key", &self.key)];
        fields.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?)))
    }

    /// Everything that is wrong with these settings as input.
    pub(crate) fn mistakes(&self) -> Vec<InvalidField> {
        if self.fields().next().is_none() {
            return vec![InvalidField::new(
                "tls",
                "is empty; give `ca`, or `certificate` with `key`, or null for none",
            )];
        }
        if self.fields().map(|(_, text)| text.len()).sum::<usize>() > MAX_BYTES {
            let why = "may be at most 24 KiB in all; leave out the authorities that it does not need";
            return vec![InvalidField::new("tls", why)];
        }

        let key_mistake = self.key.as_deref().and_then(|key| parse_private_key(key).err());
        let mut mistakes =
            Vec::from_iter([self.authorities().err(), self.identity().err(), key_mistake].into_iter().flatten());
        mistakes.dedup();
        mistakes
    }

    /// The authorities in `ca`, as a store of trusted roots.
    pub fn authorities(&self) -> Result<RootCertStore, InvalidField> {
        parse_into_store("tls.ca", &self.authority_certificates()?)
    }

    pub fn authority_certificates(&self) -> Result<Vec<CertificateDer<'static>>, InvalidField> {
        self.ca.as_ref().map_or(Ok(Vec::new()), |pem| parse_certificates("tls.ca", pem))
    }

    /// When the client's certificate expires. `None` if there is none.
    pub(crate) fn certificate_expires_at(&self) -> Option<Time> {
        let chain = parse_certificates("tls.certificate", self.certificate.as_ref()?).ok()?;
        let (_, certificate) = X509CertificateParser::new().with_deep_parse_extensions(false).parse(&chain[0]).ok()?;
        Some(Time::MIN + seconds(certificate.validity().not_after.timestamp().try_into().unwrap_or(0)))
    }

    /// The client's certificate chain with its key. `None` if neither is set.
    pub fn identity(&self) -> Result<Option<CertifiedKey>, InvalidField> {
        let (chain, key) = match (&self.certificate, &self.key) {
            (Some(chain), Some(key)) => (parse_certificates("tls.certificate", chain)?, parse_private_key(key)?),
            (None, None) => return Ok(None),
            (Some(_), None) => return Err(InvalidField::new("tls.key", "is needed with a certificate")),
            (None, Some(_)) => return Err(InvalidField::new("tls.certificate", "is needed with a key")),
        };

        let unusable = "is damaged, or of a kind that cannot be used; take RSA of 2,048 bits or more, ECDSA or Ed25519";
        let key = any_supported_type(&key).map_err(|_| InvalidField::new("tls.key", unusable))?;
        // Compare the keys here, since rustls would refuse a certificate of X.509 version 1. `openssl x509 -req` has
        // long written that version, and servers take it.
        let certified_key = &parse_into_store("tls.certificate", &chain)?.roots[0].subject_public_key_info;
        if !key.public_key().is_some_and(|public| public.ends_with(certified_key)) {
            let why =
                "does not fit the certificate; send its own key, and put the client's certificate first in a chain";
            return Err(InvalidField::new("tls.key", why));
        }
        Ok(Some(CertifiedKey::new(chain, key)))
    }
}

/// The bytes of `pem`, without a byte order mark or leading white space.
fn pem_bytes(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').trim_start().as_bytes()
}

/// Reads the certificates in `pem`. Fails if there are none.
fn parse_certificates(field: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, InvalidField> {
    let why = match CertificateDer::pem_slice_iter(pem_bytes(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => return Ok(found),
        Ok(_) => "holds no certificate in PEM; send the file's text, from -----BEGIN CERTIFICATE----- on",
        Err(_) => "is not valid PEM; send the file's whole text, with its line breaks",
    };
    Err(InvalidField::new(field, why))
}

fn parse_into_store(field: &'static str, certificates: &[CertificateDer<'_>]) -> Result<RootCertStore, InvalidField> {
    let mut store = RootCertStore::empty();
    for (index, certificate) in certificates.iter().enumerate() {
        let damaged =
            |_| InvalidField::new(field, format!("its certificate number {} is damaged; copy it again", index + 1));
        store.add(certificate.clone()).map_err(damaged)?;
    }
    Ok(store)
}

fn parse_private_key(pem: &str) -> Result<PrivateKeyDer<'static>, InvalidField> {
    let why = match PrivateKeyDer::from_pem_slice(pem_bytes(pem)) {
        Ok(key) => return Ok(key),
        Err(_) if pem.contains("ENCRYPTED") => "has a passphrase; remove it with `openssl pkey -in FILE`",
        Err(pem::Error::NoItemsFound) => "holds no private key in PEM; send the file's text, from -----BEGIN on",
        Err(_) => "is not valid PEM; send the file's whole text, with its line breaks",
    };
    Err(InvalidField::new("tls.key", why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_taken_as_people_save_them() {
        let made = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let savings: [&dyn Fn(&str) -> String; 4] = [
            &|pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
            &|pem| format!("Bag Attributes\n    friendlyName: é\n{pem}\n\n"),
            &|pem| format!(" {}", pem.trim_end()),
            &|_| format!("{key}{certificate}"),
        ];
        for saved in savings {
            let tls =
                Tls { ca: Some(saved(&certificate)), certificate: Some(saved(&certificate)), key: Some(saved(&key)) };
            assert_eq!((tls.mistakes(), tls.authorities().unwrap().len()), (vec![], 1));
        }
    }
}
