//! `kafila server`.

use std::net::SocketAddr;

use anyhow::Result;
use kafila_api::wire::AgentMembers;

use crate::{
    client::{ClientArgs, Endpoint},
    terminal::{self, Table, row},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers, and say which one leads
    Members {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// As in Nomad; everything is shown either way
        #[arg(long)]
        verbose: bool,
        #[command(flatten)]
        client: ClientArgs,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let Self::Members { json, client, .. } = self;
        let client = client.open()?;
        let AgentMembers { members, .. } = client.get(Endpoint::new("agent/members")).await?;
        if json {
            return terminal::json(&members);
        }
        // A cluster without a leader is when this list is wanted most.
        let leader = client.get::<String>(Endpoint::new("status/leader")).await;
        let leader = leader.inspect_err(|error| terminal::warn(error)).unwrap_or_default();
        let rows = members.iter().map(|one| {
            let leads = SocketAddr::new(one.addr, one.port).to_string() == leader;
            let tag = |name: &str| one.tags.get(name).map_or("-", String::as_str);
            row![&one.name, one.addr, one.port, &one.status, leads, tag("dc"), tag("region")]
        });
        let titles = ["Name", "Address", "Port", "Status", "Leader", "Datacenter", "Region"];
        Table::new(titles, rows).print();
        Ok(())
    }
}
