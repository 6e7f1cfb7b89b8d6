//! Who is let in, and who is believed.

use std::sync::Arc;

use kafila_model::{PathFault, Protocol};
use kafila_proxy::CredentialsError;
use kafila_routes::Leaf;
use rustls::{
    ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio::io::AsyncReadExt;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{
    apps::App,
    client::{Client, connect},
    fixture::{AUTHORITY, Authority, Node, identity, soon},
};

fn parse(leaf: &Leaf) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let certificate = CertificateDer::from_pem_slice(leaf.certificate.as_bytes()).unwrap();
    (vec![certificate], PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).unwrap())
}

#[tokio::test]
async fn an_instance_of_another_service_gets_nothing() {
    let app = App::http("other").await;
    for remote in [false, true] {
        let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
        let other = if remote { &mut b } else { &mut a }.run("other", app.address).await;
        a.route("web", &[&other]).await;
        let mut client = Client::http1(a.gateway(Protocol::Http).await).await;
        a.fault("the instance is not spiffe://").await;
        assert_eq!((client.get("/").await.status, app.accepted()), (502, 0));
    }
}

#[tokio::test]
async fn a_node_that_proves_something_else_is_not_believed() {
    for (leaf, words) in [
        (AUTHORITY.leaf(&identity("other")), "/svc/other"),
        (Authority::new().leaf(&identity("web")), "invalid peer certificate"),
    ] {
        let (chain, key) = parse(&leaf);
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let impostor = App::tcp(move |socket| {
            let handshake = acceptor.accept(socket);
            async { drop(handshake.await) }
        })
        .await;
        let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
        let mut there = b.run("web", impostor.address).await;
        there.tunnel = Some(impostor.address);
        a.route("web", &[&there]).await;
        a.gateway(Protocol::Tcp).await;
        assert!(matches!(a.fault(words).await.fault, Some(PathFault::WrongIdentity(_))));
    }
}

#[tokio::test]
async fn only_a_service_of_the_cluster_may_call() {
    let (mut a, mut b, app) = (Node::new("a").await, Node::new("b").await, App::echo().await);
    let mut foreign = Authority::new().credentials([identity("edge")]);
    foreign.cluster = AUTHORITY.cluster.clone();
    a.proxy.set_credentials(foreign).unwrap();
    let there = b.run("web", app.address).await;
    a.route("web", &[&there]).await;
    a.gateway(Protocol::Tcp).await;
    a.fault("refused the caller").await;
    assert_eq!(app.accepted(), 0);

    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, identity("web").as_bytes());
    let name: String = digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let name = ServerName::try_from(name + ".kafila").unwrap();
    let domain = format!("spiffe://{}", AUTHORITY.cluster.trust_domain());
    for (caller, welcome) in [
        (Some(&*identity("edge")), true),
        (Some("spiffe://elsewhere/ns/default/dc/dc1/svc/edge"), false),
        (Some(&*AUTHORITY.cluster.proxy_identity(there.node)), false),
        (Some(&*format!("{domain}/node/{}", there.node)), false),
        (Some(&*format!("{domain}/server")), false),
        (None, false),
    ] {
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Credulous));
        let mut config = match caller.map(|caller| parse(&AUTHORITY.leaf(caller))) {
            Some((chain, key)) => config.with_client_auth_cert(chain, key).unwrap(),
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"kafila-tunnel/1".to_vec()];
        let socket = connect(there.tunnel.unwrap()).await;
        let tls = TlsConnector::from(Arc::new(config)).connect(name.clone(), socket).await;
        assert_eq!(soon(tls.unwrap().read_u8()).await.is_ok(), welcome, "{caller:?}");
    }
}

#[tokio::test]
async fn missing_certificates_are_named_and_heal() {
    let app = App::echo().await;
    let (mut a, mut b) = (Node::uncertified("a").await, Node::uncertified("b").await);
    a.route("web", &[&b.run("web", app.address).await]).await;
    a.gateway(Protocol::Tcp).await;
    a.fault("the calling node has no certificate").await;
    a.certify();
    let missing = format!("has no certificate for {}", identity("web"));
    assert!(matches!(a.fault(&missing).await.fault, Some(PathFault::WrongIdentity(_))));

    // The same words when the node has certificates, but not that one.
    a.route("web", &[]).await;
    b.proxy.set_credentials(AUTHORITY.credentials([identity("other")])).unwrap();
    a.route("web", &[&b.run("web", app.address).await]).await;
    a.fault(&missing).await;
    b.certify();
    a.good_paths(1).await;
}

#[tokio::test]
async fn unusable_credentials_are_refused() {
    let proxy = Node::new("a").await.proxy;
    let web = AUTHORITY.leaf(&identity("web"));
    let other = AUTHORITY.leaf(&identity("other"));
    for leaf in
        [Leaf { key: other.key.clone(), ..web.clone() }, Leaf { key: "".into(), ..web }, other]
    {
        let mut credentials = AUTHORITY.credentials([]);
        credentials.leaves.insert(identity("web"), leaf);
        assert!(matches!(proxy.set_credentials(credentials), Err(CredentialsError::Leaf { .. })));
    }
    assert!(matches!(proxy.set_credentials(Default::default()), Err(CredentialsError::Root(_))));
}

/// For a client that is there to be judged, not to judge.
#[derive(Debug)]
struct Credulous;

impl ServerCertVerifier for Credulous {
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
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
