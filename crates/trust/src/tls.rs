//! The TLS settings of the link's port.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
    version::TLS13,
};

use crate::{Authority, NodeKey, TrustError};

/// The name in every server's certificate, whatever address it is dialled at.
pub const SERVER_NAME: &str = "server.kafila";

/// A client may come without a certificate, in order to join.
pub fn server(authority: &Authority) -> Result<ServerConfig, TrustError> {
    let (certificate, key) = authority.certify_server()?;
    let clients =
        WebPkiClientVerifier::builder_with_provider(roots(&authority.cluster.root)?, provider());
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(clients.allow_unauthenticated().build()?)
        .with_single_cert(chain(&certificate)?, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// For one server to dial another.
pub fn peer(authority: &Authority) -> Result<ClientConfig, TrustError> {
    let (certificate, key) = authority.certify_server()?;
    client(&authority.cluster.root, &certificate, &key)
}

pub fn node(root: &str, certificate: &str, key: &NodeKey) -> Result<ClientConfig, TrustError> {
    client(root, certificate, &key.key)
}

/// For a node that does not know the root yet. The server is nobody until it has proved the join
/// secret over this very connection.
pub fn joining() -> Result<ClientConfig, TrustError> {
    let algorithms = provider().signature_verification_algorithms;
    Ok(ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
        .with_no_client_auth())
}

fn client(root: &str, certificate: &str, key: &str) -> Result<ClientConfig, TrustError> {
    Ok(ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_root_certificates(roots(root)?)
        .with_client_auth_cert(
            chain(certificate)?,
            PrivateKeyDer::from_pem_slice(key.as_bytes())?,
        )?)
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::aws_lc_rs::default_provider())
}

fn chain(certificate: &str) -> Result<Vec<CertificateDer<'static>>, TrustError> {
    Ok(vec![CertificateDer::from_pem_slice(certificate.as_bytes())?])
}

fn roots(root: &str) -> Result<Arc<RootCertStore>, TrustError> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root.as_bytes())?)?;
    Ok(Arc::new(roots))
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
