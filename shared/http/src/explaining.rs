//! Puts a failed request into words that the server's owner can act on, and never into a library's.

use std::error::Error;
use std::io::{self, ErrorKind};

use rustls::{AlertDescription, CertificateError, PeerIncompatible};

const OLD_VERSION: &str = "the server speaks neither TLS 1.2 nor 1.3; turn one of them on";
const NO_CIPHER: &str = "the server shares no cipher with us, or asks for a client certificate; \
    turn on TLS 1.3, or ECDHE with AES-GCM or ChaCha20, since CBC and RSA key exchange are not offered";

/// `io::Error::source` skips the error that it wraps, and that is where TLS errors are.
fn cause<'a>(error: &&'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => (*error).source(),
    }
}

/// It never repeats the URL, which may hold a credential.
pub fn explain(error: &reqwest::Error) -> String {
    let chain: Vec<&(dyn Error + 'static)> = std::iter::successors(Some(error as _), cause).collect();
    if let Some(tls) = chain.iter().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        return format!("TLS error: {}", tls_fault(tls));
    }
    let io_kind = chain.iter().rev().find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    let http = chain.iter().find_map(|cause| cause.downcast_ref::<hyper::Error>());
    let is_tls = error.url().is_some_and(|url| url.scheme() == "https");
    let words = match io_kind {
        _ if error.is_timeout() && error.is_connect() => {
            "timed out while connecting; check that the host is up and its firewall lets us in"
        }
        _ if error.is_timeout() => "timed out: the answer took too long",
        _ if error.is_dns() => "the host did not resolve in DNS; check its name and its records",
        Some(ErrorKind::ConnectionRefused) => "connection refused; check that the server is listening",
        Some(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
            if error.is_connect() && is_tls =>
        {
            "TLS error: the server hung up during the handshake; check that it has a certificate for this host, \
            and offers TLS 1.3 or an ECDHE cipher with AES-GCM or ChaCha20"
        }
        _ if error.is_connect() => {
            "could not connect: no route leads to the host; check that it is up and has an IPv4 address"
        }
        _ if http.is_some_and(hyper::Error::is_parse) => {
            "the answer is not valid HTTP/1.1; check the port, the status line and Content-Length"
        }
        _ => {
            "the connection ended without a valid HTTP answer; check the logs of the server and of any proxy before it"
        }
    };
    words.to_owned()
}

fn tls_fault(error: &rustls::Error) -> String {
    use AlertDescription::*;
    use rustls::Error::*;
    let words = match error {
        InvalidCertificate(why) => return format!("the certificate {}", certificate_fault(why)),
        NoCertificatesPresented => "the server sent no certificate; install one for this host",
        AlertReceived(ProtocolVersion) | PeerIncompatible(self::PeerIncompatible::ServerDoesNotSupportTls12Or13) => {
            OLD_VERSION
        }
        AlertReceived(HandshakeFailure | InsufficientSecurity) | PeerIncompatible(_) => NO_CIPHER,
        AlertReceived(CertificateRequired | NoCertificate) => {
            "the server asks for a client certificate; set one in the subscription's `tls`"
        }
        AlertReceived(CertificateExpired) => {
            "the server says that the client certificate has expired; set a new one in `tls`"
        }
        AlertReceived(
            BadCertificate | UnknownCA | CertificateUnknown | UnsupportedCertificate | CertificateRevoked,
        ) => {
            "the server asks for a client certificate that it trusts; set one in the subscription's `tls`, with its whole chain"
        }
        AlertReceived(UnrecognisedName | InternalError) => {
            "the server would not serve this host name; check that it has a certificate for it"
        }
        AlertReceived(_) => "the server refused the connection; its TLS log says why",
        InvalidMessage(_) => "the answer is not TLS; check that the port serves HTTPS and not plain HTTP",
        _ => "the server did not follow the TLS protocol; check it with `openssl s_client`",
    };
    words.to_owned()
}

fn certificate_fault(error: &CertificateError) -> &'static str {
    use CertificateError::*;
    match error {
        Expired | ExpiredContext { .. } => "has expired; renew it",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check its start date",
        NotValidForName | NotValidForNameContext { .. } => "is for another host name",
        UnknownIssuer => {
            "is not from a trusted authority; serve the full chain, and set a private authority in `tls.ca`"
        }
        InvalidPurpose | InvalidPurposeContext { .. } => "is not meant for a server; get one for server authentication",
        BadSignature
        | UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "has a signature that is wrong or too weak, such as SHA-1; get a new one"
        }
        _ => "is self-signed or malformed; get one from a public authority, or put it or its authority into `tls.ca`",
    }
}
