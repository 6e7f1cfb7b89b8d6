//! `kafila demo`: the two apps of the example job, so that it needs nothing else installed.

mod back;
mod front;

use std::{net::Ipv4Addr, process::ExitCode};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

#[derive(clap::Args)]
pub struct DemoArgs {
    app: App,
    #[arg(long, env = "PORT")]
    port: u16,
    /// The name that the app answers with
    #[arg(long, env = "NOMAD_ALLOC_NAME")]
    name: String,
    /// Where the front end finds the back end
    #[arg(long, env = "GREETER", required_if_eq("app", "front"))]
    greeter: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum App {
    /// Answers HTTP with what the back end says
    Front,
    /// A gRPC greeter with the standard health service
    Back,
}

const GREET: &str = "/kafila.demo.Greeter/Greet";

/// Both the request and the reply of [`GREET`].
#[derive(Clone, PartialEq, prost::Message)]
struct Text {
    #[prost(string, tag = "1")]
    text: String,
}

pub async fn run(args: DemoArgs) -> Result<ExitCode> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .await
        .with_context(|| format!("cannot listen on port {}", args.port))?;
    let router = match args.app {
        App::Front => front::router(args.name, &args.greeter.unwrap_or_default())?,
        App::Back => back::router(args.name),
    };
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, router).await?;
    Ok(ExitCode::SUCCESS)
}
