//! Probes against real servers on loopback.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use kafila_model::{Check, CheckOutcome, CheckTls, DialFault, Health, Probe};
use rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, pki_types::PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tonic_health::{ServingStatus, server::health_reporter};

use super::probe::{self, health_of};

async fn app(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let answer = Response::builder();
    let (answer, text) = match head.uri.path() {
        "/ok" => (answer, "fine".into()),
        "/busy" => (answer.status(429), String::new()),
        "/sick" => (answer.status(503), format!("no\x1b[2J\ndatabase{}", "!".repeat(9000))),
        "/moved" => (answer.status(302).header("location", "/ok"), String::new()),
        "/loop" => (answer.status(302).header("location", "/loop"), String::new()),
        "/away" => (answer.status(302).header("location", "http://app.invalid/"), String::new()),
        "/echo" => {
            let body = body.collect().await.unwrap().to_bytes();
            (answer.status(400), format!("{} {:?} {body:?}", head.method, head.headers["host"]))
        }
        _ => std::future::pending().await,
    };
    Ok(answer.body(text.into()).unwrap())
}

fn acceptor() -> TlsAcceptor {
    let made = rcgen::generate_simple_self_signed(["app.test".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap()).into()
}

/// Serves the HTTP/1.1 app, or else gRPC health, and returns the address.
async fn serve(grpc: bool, tls: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (reporter, health) = health_reporter();
    reporter.set_service_status("sick", ServingStatus::NotServing).await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = if tls {
                let Ok(secured) = acceptor().accept(stream).await else { continue };
                TokioIo::new(Either::Left(secured))
            } else {
                TokioIo::new(Either::Right(stream))
            };
            let server = auto::Builder::new(TokioExecutor::new());
            if grpc {
                server
                    .serve_connection(stream, TowerToHyperService::new(health.clone()))
                    .await
                    .ok();
            } else {
                server
                    .http1_only()
                    .serve_connection(stream, hyper::service::service_fn(app))
                    .await
                    .ok();
            }
        }
    });
    address
}

async fn try_within(timeout: Duration, address: &str, probe: Probe) -> CheckOutcome {
    let dial = || async {
        TcpStream::connect(address).await.map_err(|error| DialFault::Other(error.to_string()))
    };
    probe::run(&Check { probe, timeout, ..Check::default() }, address, dial).await
}

async fn verdict(address: &str, probe: Probe) -> (Health, String) {
    let outcome = try_within(Duration::from_secs(30), address, probe).await;
    (health_of(&outcome), outcome.to_string())
}

fn get(path: &str, tls: Option<CheckTls>) -> Probe {
    Probe::Http { method: "GET".into(), path: path.into(), headers: vec![], body: "".into(), tls }
}

#[tokio::test]
async fn http_health_follows_the_status() {
    let address = serve(false, false).await;
    for (path, health, words) in [
        ("/ok", Health::Passing, "HTTP 200"),
        ("/moved", Health::Passing, "HTTP 200"),
        ("/busy", Health::Warning, "HTTP 429"),
        ("/away", Health::Critical, "HTTP 302"),
        ("/loop", Health::Critical, "more than 10 redirects"),
    ] {
        assert_eq!(verdict(&address, get(path, None)).await, (health, words.to_owned()));
    }
    assert_eq!(verdict(&address, Probe::Tcp).await.0, Health::Passing);
}

#[tokio::test]
async fn a_failures_body_is_cut_short_and_made_printable() {
    let (_, words) = verdict(&serve(false, false).await, get("/sick", None)).await;
    assert!(words.starts_with("HTTP 503: no [2J database!") && words.len() < 300, "{words}");
}

#[tokio::test]
async fn the_request_is_the_jobs() {
    let probe = Probe::Http {
        method: "POST".into(),
        path: "echo".into(),
        headers: vec![("Host".into(), "shop.test".into())],
        body: "ping".into(),
        tls: None,
    };
    let (_, words) = verdict(&serve(false, false).await, probe).await;
    assert_eq!(words, r#"HTTP 400: POST "shop.test" b"ping""#);
}

#[tokio::test]
async fn a_silent_app_times_out() {
    let (address, timeout) = (serve(false, false).await, Duration::from_millis(50));
    let outcome = try_within(timeout, &address, get("/never", None)).await;
    assert_eq!(outcome, CheckOutcome::TimedOut(timeout));
}

#[tokio::test]
async fn grpc_health_is_asked_by_service() {
    let address = serve(true, false).await;
    for (service, health, status) in [
        ("", Health::Passing, "SERVING"),
        ("sick", Health::Critical, "NOT_SERVING"),
        ("other", Health::Critical, "SERVICE_UNKNOWN"),
    ] {
        let found = verdict(&address, Probe::Grpc { service: service.into(), tls: None }).await;
        assert_eq!(found, (health, format!("gRPC health is {status}")));
    }
}

#[tokio::test]
async fn an_http_app_fails_a_grpc_check() {
    let probe = Probe::Grpc { service: String::new(), tls: None };
    let (health, words) = verdict(&serve(false, false).await, probe).await;
    assert!(health == Health::Critical && words.starts_with("no gRPC answer"), "{words}");
}

#[tokio::test]
async fn a_certificate_is_verified_unless_the_job_says_not_to() {
    let tls = |skip_verify| Some(CheckTls { server_name: Some("app.test".into()), skip_verify });
    let (http, grpc) = (serve(false, true).await, serve(true, true).await);
    let (health, words) = verdict(&http, get("/ok", tls(false))).await;
    assert!(health == Health::Critical && words.contains("certificate"), "{words}");
    assert_eq!(verdict(&http, get("/ok", tls(true))).await.0, Health::Passing);
    let probe = Probe::Grpc { service: String::new(), tls: tls(true) };
    assert_eq!(verdict(&grpc, probe).await.0, Health::Passing);
}
