use anyhow::Result;
use axum::{Router, routing::get};
use http::{StatusCode, uri::PathAndQuery};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tonic::{body::Body, client::Grpc};
use tonic_prost::ProstCodec;

use super::{GREET, Text};

type Greeter = Grpc<Client<HttpConnector, Body>>;

pub fn router(name: String, greeter: &str) -> Result<Router> {
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let greeter = Grpc::with_origin(client, format!("http://{greeter}").parse()?);
    let page = move || async move {
        match greet(greeter, name).await {
            Ok(greeting) => (StatusCode::OK, format!("{greeting}\n")),
            Err(error) => (StatusCode::BAD_GATEWAY, format!("the greeter failed: {error}\n")),
        }
    };
    Ok(Router::new().route("/", get(page)).route("/health", get("ok\n")))
}

async fn greet(mut greeter: Greeter, text: String) -> Result<String> {
    greeter.ready().await?;
    let (request, path) = (tonic::Request::new(Text { text }), PathAndQuery::from_static(GREET));
    let reply = greeter.unary(request, path, ProstCodec::<Text, Text>::default()).await?;
    Ok(reply.into_inner().text)
}
