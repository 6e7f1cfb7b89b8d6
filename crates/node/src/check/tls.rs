use std::sync::{Arc, LazyLock};

use hyper_util::rt::TokioIo;
use kafila_model::{CheckOutcome, CheckTls};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;

use super::probe::failed;

pub type Stream = TokioIo<Either<TcpStream, TlsStream<TcpStream>>>;

/// Read at the first check that needs them.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        tracing::warn!("cannot read the system's root certificates: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Arc::new(roots)
});

pub async fn wrap(
    stream: TcpStream,
    authority: &str,
    tls: Option<&CheckTls>,
    protocol: &[u8],
) -> Result<Stream, CheckOutcome> {
    let Some(tls) = tls else { return Ok(TokioIo::new(Either::Left(stream))) };
    let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host);
    let name = tls.server_name.as_deref().unwrap_or(host.trim_matches(['[', ']']));
    let name = ServerName::try_from(name.to_owned()).map_err(failed("bad TLS server name"))?;

    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(failed("cannot set up TLS"))?;
    let builder = if tls.skip_verify {
        let schemes =
            builder.crypto_provider().signature_verification_algorithms.supported_schemes();
        builder.dangerous().with_custom_certificate_verifier(Arc::new(SkipVerify(schemes)))
    } else {
        builder.with_root_certificates(SYSTEM_ROOTS.clone())
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![protocol.to_vec()];
    let secured = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    Ok(TokioIo::new(Either::Right(secured.map_err(failed("the TLS handshake failed"))?)))
}

/// `tls_skip_verify`. A signature by a key that nothing vouches for proves nothing either.
#[derive(Debug)]
struct SkipVerify(Vec<SignatureScheme>);

impl ServerCertVerifier for SkipVerify {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
