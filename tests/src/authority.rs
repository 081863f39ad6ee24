//! A certificate authority, for servers and for clients.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::client::danger::HandshakeSignatureValid;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{
    DigitallySignedStruct, DistinguishedName, Error, RootCertStore, ServerConfig, SignatureScheme,
};

use crate::{Time, days};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// The one that every world trusts.
    pub fn trusted() -> &'static Self {
        static TRUSTED: LazyLock<Authority> = LazyLock::new(|| Authority::named("Trusted test authority"));
        &TRUSTED
    }

    pub fn named(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, host: &str, last_year: i32) -> TlsAcceptor {
        self.server(host, last_year, WebPkiClientVerifier::no_client_auth())
    }

    /// For a server that lets in only the clients of this authority.
    pub fn issue_demanding(&self, host: &str) -> TlsAcceptor {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        self.server(host, 2099, clients.build().unwrap())
    }

    /// For a server that sends the alert `HandshakeFailure` once the client takes the handshake to be over.
    pub fn issue_failing_late(&self, host: &str) -> TlsAcceptor {
        self.server(host, 2099, Arc::new(FailingLate))
    }

    /// A subscription's `tls`, with a new client certificate.
    pub fn client(&self) -> Value {
        self.client_until(Time::MIN + days(200 * 365))
    }

    /// The same, with a certificate that expires at the whole second `end`.
    pub fn client_until(&self, end: Time) -> Value {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new(["client".to_owned()]).unwrap());
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + end.since(Time::MIN);
        let certificate = params.signed_by(&key, &self.0).unwrap().pem();
        json!({"ca": self.pem(), "certificate": certificate, "key": key.serialize_pem()})
    }

    fn server(&self, host: &str, last_year: i32, clients: Arc<dyn ClientCertVerifier>) -> TlsAcceptor {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([host.to_owned()]).unwrap());
        params.not_after = rcgen::date_time_ymd(last_year, 12, 31);
        Self::serving(&params.signed_by(&key, &self.0).unwrap(), &key, clients)
    }

    /// A server whose certificate is its own authority, as `openssl req -x509` makes it, and that in PEM.
    pub fn self_signed(host: &str, last_year: i32) -> (TlsAcceptor, String) {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([host.to_owned()]).unwrap());
        (params.is_ca, params.not_after) =
            (IsCa::Ca(BasicConstraints::Unconstrained), rcgen::date_time_ymd(last_year, 12, 31));
        let certificate = params.self_signed(&key).unwrap();
        (Self::serving(&certificate, &key, WebPkiClientVerifier::no_client_auth()), certificate.pem())
    }

    fn serving(certificate: &rcgen::Certificate, key: &KeyPair, clients: Arc<dyn ClientCertVerifier>) -> TlsAcceptor {
        let chain = vec![certificate.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        Arc::new(config.unwrap().with_client_cert_verifier(clients).with_single_cert(chain, key).unwrap()).into()
    }
}

/// Under TLS 1.3, a server checks the client's certificate after the client has begun to send.
#[derive(Debug)]
struct FailingLate;

impl ClientCertVerifier for FailingLate {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Err(Error::General("no client is let in".into()))
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("the certificate is refused first")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("the certificate is refused first")
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        aws_lc_rs::default_provider().signature_verification_algorithms.supported_schemes()
    }
}
