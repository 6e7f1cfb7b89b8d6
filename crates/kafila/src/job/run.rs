use std::process::ExitCode;

use anyhow::Result;
use kafila_api::wire::{JobReceipt, JobRequest};
use kafila_model::{EvalId, Revision};
use kafila_spec::Document;

use super::{JobFile, Narrator, Outcome, file::FileArgs, follow, print_entrances};
use crate::{
    client::{Client, ClientArgs, Endpoint},
    terminal::{self, say, units},
};

pub const EXIT_CODES: &str =
    "Exits with 0 when the job is deployed, 2 when some of it fits on no node, and otherwise 1.";

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    file: FileArgs,
    /// Return as soon as the job is stored
    #[arg(long)]
    detach: bool,
    /// Submit only if the job is unchanged since `job plan` printed this index; 0 means new
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Print the job as the API's JSON, and submit nothing; this needs no agent
    #[arg(long)]
    output: bool,
    /// Show IDs in full
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "PascalCase")]
struct Output {
    job: Document,
}

impl RunArgs {
    pub async fn run(self) -> Result<ExitCode> {
        if self.output {
            terminal::json(&Output { job: self.file.parse()?.output })?;
            return Ok(ExitCode::SUCCESS);
        }
        let file = self.file.load()?;
        let (client, job) = (file.scope(self.client.open()?), &file.job.key.id);
        let evaluation = submit(&client, &file, self.check_index.map(Revision)).await?;
        if self.detach {
            say!("Job \"{job}\" submitted");
            say!("Evaluation ID: {evaluation}");
            return Ok(ExitCode::SUCCESS);
        }
        say!("Job \"{job}\" submitted (evaluation {})", units::id(evaluation, self.verbose));
        let outcome = follow(&client, job, evaluation, Narrator::default()).await?;
        match outcome {
            Outcome::Running => print_entrances(&client, job).await?,
            Outcome::Unplaced => say!("The job is stored, and the rest starts when there is room."),
            Outcome::Failed => say!("For more: kafila job status {}", units::shell_word(job)),
        }
        Ok(outcome.into())
    }
}

pub async fn submit(client: &Client, file: &JobFile, index: Option<Revision>) -> Result<EvalId> {
    let request = JobRequest {
        job: Some(file.document.clone()),
        enforce_index: index.is_some(),
        job_modify_index: index.unwrap_or_default(),
        ..JobRequest::default()
    };
    let receipt: JobReceipt = client.put(Endpoint::new("jobs"), &request).await?;
    file.relay(&receipt.warnings);
    Ok(receipt.eval_id)
}
