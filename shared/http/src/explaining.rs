//! Puts a failed request into words that the server's owner can act on. Where the cause is not a known one, the
//! library's own words are used, and not a guess.

use std::error::Error;
use std::io;
use std::io::ErrorKind;

use rustls::{AlertDescription, CertificateError, PeerIncompatible, PeerMisbehaved};

const OLD_VERSION: &str = "the server speaks neither TLS 1.2 nor 1.3; turn one of them on";
const NO_CIPHER: &str = "the server shares no cipher with us, or asks for a client certificate; \
    turn on TLS 1.3, or ECDHE with AES-GCM or ChaCha20, since CBC and RSA key exchange are not offered";
const AFTER_HANDSHAKE: &str = "the server broke off after the handshake: it tried to renegotiate, which is not \
    supported, or it misses a client certificate; have it ask for one in the first handshake, and set one in `tls`";

/// Returns the next error in a chain of causes. `io::Error::source` skips the error that it wraps, which is where a TLS
/// error is found.
fn cause<'a>(error: &&'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => (*error).source(),
    }
}

/// Says why a request failed, and what to check. The text never repeats the URL, which may hold a credential.
pub fn explain(error: &reqwest::Error) -> String {
    let chain: Vec<&(dyn Error + 'static)> = std::iter::successors(Some(error as _), cause).collect();
    if let Some(tls) = chain.iter().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        let fault = if error.is_connect() { handshake_fault(tls) } else { fault_after_handshake(tls) };
        return format!("TLS error: {fault}");
    }

    let io_kind = chain.iter().rev().find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    let http = chain.iter().find_map(|cause| cause.downcast_ref::<hyper::Error>());
    let is_tls = error.url().is_some_and(|url| url.scheme() == "https");
    let explanation = match io_kind {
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
        Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable) => {
            "could not connect: no route leads to the host; check that it is up and has an IPv4 address"
        }
        // The first error of the chain is left out, since it names the URL.
        _ if error.is_connect() => {
            return format!("could not connect: {}", chain[1..].last().map(ToString::to_string).unwrap_or_default());
        }
        _ if http.is_some_and(hyper::Error::is_parse) => {
            "the answer is not valid HTTP/1.1; check the port, the status line and Content-Length"
        }
        // IIS resets the connection when a renegotiation is declined.
        Some(ErrorKind::ConnectionReset) if is_tls => {
            "the connection was reset without a valid HTTP answer; check the logs of the server and of any proxy \
            before it, and that it does not ask for a client certificate by renegotiating TLS"
        }
        _ => {
            "the connection ended without a valid HTTP answer; check the logs of the server and of any proxy before it"
        }
    };
    explanation.to_owned()
}

fn handshake_fault(error: &rustls::Error) -> String {
    use AlertDescription::*;
    use rustls::Error::*;
    let explanation = match error {
        InvalidCertificate(why) => return format!("the certificate {}", certificate_fault(why)),
        NoCertificatesPresented => "the server sent no certificate; install one for this host",
        AlertReceived(ProtocolVersion) | PeerIncompatible(self::PeerIncompatible::ServerDoesNotSupportTls12Or13) => {
            OLD_VERSION
        }
        AlertReceived(HandshakeFailure | InsufficientSecurity) => NO_CIPHER,
        AlertReceived(UnrecognisedName) => {
            "the server would not serve this host name; check that it has a certificate for it"
        }
        AlertReceived(InternalError) => {
            "the server sent the alert InternalError, as some do that have no certificate for this host name; \
            its TLS log says why"
        }
        InvalidMessage(rustls::InvalidMessage::InvalidContentType | rustls::InvalidMessage::UnknownProtocolVersion) => {
            "the answer is not TLS; check that the port serves HTTPS and not plain HTTP"
        }
        _ => return fault_at_any_time(error),
    };
    explanation.to_owned()
}

/// Explains a TLS error after the handshake. A version and a cipher have been agreed by then, so neither is the cause.
fn fault_after_handshake(error: &rustls::Error) -> String {
    match error {
        rustls::Error::AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::NoRenegotiation)
        | rustls::Error::PeerMisbehaved(PeerMisbehaved::TooManyRenegotiationRequests) => AFTER_HANDSHAKE.to_owned(),
        _ => fault_at_any_time(error),
    }
}

/// Explains a TLS error that can come during or after the handshake. Under TLS 1.3, a server's verdict on the client's
/// certificate comes after the handshake.
fn fault_at_any_time(error: &rustls::Error) -> String {
    use AlertDescription::*;
    let rustls::Error::AlertReceived(alert) = error else {
        return format!("{error}; check it with `openssl s_client`");
    };
    let explanation = match alert {
        CertificateRequired | NoCertificate => {
            "the server asks for a client certificate; set one in the subscription's `tls`"
        }
        CertificateExpired => "the server says that the client certificate has expired; set a new one in `tls`",
        CertificateRevoked => "the server says that the client certificate was revoked; set a new one in `tls`",
        BadCertificate | UnknownCA | CertificateUnknown | UnsupportedCertificate => {
            "the server asks for a client certificate that it trusts; set one in the subscription's `tls`, \
            with its whole chain"
        }
        _ => return format!("the server ended the connection with the alert {alert:?}; its TLS log says why"),
    };
    explanation.to_owned()
}

/// Says what is wrong with a server's certificate, in words that follow "the certificate".
fn certificate_fault(error: &CertificateError) -> String {
    use CertificateError::*;
    let explanation = match error {
        Expired | ExpiredContext { .. } => "has expired; renew it",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check its start date",
        NotValidForName | NotValidForNameContext { .. } => {
            "is for another host name; it must list this one among its subject alternative names"
        }
        UnknownIssuer => {
            "is not from a trusted authority; serve the full chain, and set a private authority in `tls.ca`"
        }
        InvalidPurpose | InvalidPurposeContext { .. } => "is not meant for a server; get one for server authentication",
        BadSignature
        | UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "has a signature or a key that is wrong or too weak, such as SHA-1 or RSA under 2,048 bits; get a new one"
        }
        // Rustls passes webpki's error on without a variant of its own.
        Other(why) if why.to_string().contains("CaUsedAsEndEntity") => {
            "is self-signed, or is an authority's own; get one from a public authority, or put it into `tls.ca`"
        }
        Other(why) => return format!("was refused: {why}; check it with `openssl x509 -text`"),
        _ => return format!("was refused: {error}; check it with `openssl x509 -text`"),
    };
    explanation.to_owned()
}
