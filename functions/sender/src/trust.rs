//! Which servers a subscription with `tls` trusts.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use surehook_core::render::tls::Tls;
use surehook_store::error::{Error, Result};

/// Makes the usual checks of a server's certificate, trusting the subscription's authorities beside the public ones.
#[derive(Debug)]
pub(crate) struct SubscriptionVerifier {
    webpki: Arc<WebPkiServerVerifier>,
    /// The certificates in the subscription's `tls.ca`.
    authorities: Vec<CertificateDer<'static>>,
}

impl SubscriptionVerifier {
    pub(crate) fn new(tls: &Tls, extra_roots: &[u8]) -> Result<Self> {
        let mut roots = tls.authorities().map_err(Error::during("read `tls`"))?;
        roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(extra_roots).flatten());
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        let authorities = tls.authority_certificates().map_err(Error::during("read `tls`"))?;
        Ok(Self { webpki: webpki.build().map_err(Error::during("set up TLS"))?, authorities })
    }
}

impl ServerCertVerifier for SubscriptionVerifier {
    /// `openssl req -x509` flags a self-signed certificate as an authority, which webpki refuses for a server. Such a
    /// certificate is accepted if it is itself in `tls.ca`. Webpki has checked its dates by then, but not its name, so
    /// the name is checked here.
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.webpki.verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(why)))
                if why.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.authorities.iter().any(|authority| authority == certificate) =>
            {
                verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.webpki.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.webpki.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}
