use axum::{Router, extract::Request, routing::post};
use tonic::{Response, Status, server::Grpc};
use tonic_prost::ProstCodec;

use super::{GREET, Text};

pub fn router(name: String) -> Router {
    let greeter = tower::service_fn(move |request: tonic::Request<Text>| {
        let caller = request.into_inner().text;
        println!("greeting {caller}");
        let text = format!("Hello {caller}, from {name} over gRPC.");
        async { Ok::<_, Status>(Response::new(Text { text })) }
    });
    let greet = async |request: Request| {
        Grpc::new(ProstCodec::<Text, Text>::default()).unary(greeter, request).await
    };
    let (_, health) = tonic_health::server::health_reporter();
    Router::new().route(GREET, post(greet)).fallback_service(health)
}
