use kafila_server::{Server, ServerError};
use kafila_store::Transaction;

use crate::rig::{Rig, SECRET, config, job};

fn job_names(server: &Server) -> Vec<String> {
    server.snapshot().jobs().map(|job| job.key.id.to_string()).collect()
}

async fn with_job(rig: Rig, name: &str) -> Rig {
    rig.server.submit(job(name, "nowhere"), None).await.unwrap();
    rig
}

#[tokio::test]
async fn a_restore_replaces_the_cluster_and_it_plans_again() {
    let source = with_job(Rig::start().await, "saved").await;
    let target = with_job(Rig::start().await, "replaced").await;
    let (_, archive) = source.server.save_snapshot().await.unwrap();
    target.server.restore_snapshot(&archive).await.unwrap();

    assert_eq!(job_names(&target.server), ["saved"]);
    let cluster = |rig: &Rig| rig.server.snapshot().cluster().unwrap().value.clone();
    assert_eq!(cluster(&target), cluster(&source));
    let receipt = target.server.submit(job("later", "nowhere"), None).await.unwrap();
    target.until(|snapshot| snapshot.evaluation(receipt.evaluation)?.outcome.clone()).await;
}

#[tokio::test]
async fn a_bad_file_or_key_is_refused_and_changes_nothing() {
    let source = with_job(Rig::start().await, "saved").await;
    let archive = String::from_utf8(source.server.save_snapshot().await.unwrap().1).unwrap();
    let same_key = with_job(Rig::start().await, "kept").await;
    let other_key = Rig::with("another key file, just as long", Some(SECRET)).await;
    let other_key = with_job(other_key, "kept").await;
    for (rig, file, cause) in [
        (&same_key, String::new(), "not a whole kafila snapshot"),
        (&same_key, archive[..archive.len() / 2].into(), "not a whole kafila snapshot"),
        (&same_key, archive.replace("saved", "shaved"), "checksum"),
        (&same_key, archive.replace(r#"snapshot":"1""#, r#"snapshot":"2""#), "newer kafila"),
        (&other_key, archive.clone(), "another key file"),
    ] {
        let error = rig.server.restore_snapshot(file.as_bytes()).await.unwrap_err();
        assert!(matches!(&error, ServerError::Invalid(why) if why.contains(cause)), "{error}");
        assert_eq!(job_names(&rig.server), ["kept"]);
    }
}

#[tokio::test]
async fn an_interrupted_restore_stops_all_writes_until_it_is_repeated() {
    let rig = with_job(Rig::start().await, "saved").await;
    let (_, archive) = rig.server.save_snapshot().await.unwrap();
    let writes = [("servers/restoring".into(), Some(Vec::new()))].into();
    rig.store.commit(Transaction { writes, ..Transaction::default() }).await.unwrap();

    let error = rig.server.submit(job("lost", "nowhere"), None).await.unwrap_err();
    assert!(error.to_string().contains("restore it again"), "{error}");
    assert!(rig.server.save_snapshot().await.is_err());
    rig.server.restore_snapshot(&archive).await.unwrap();
    assert_eq!(job_names(&with_job(rig, "later").await.server), ["later", "saved"]);
}

#[tokio::test]
async fn the_store_gives_up_no_key_and_a_server_needs_the_key_file() {
    let rig = Rig::start().await;
    let (contents, _) = rig.store.follow().await.unwrap();
    let stored: Vec<u8> =
        contents.entries.into_values().flatten().flat_map(|it| it.value).collect();
    let stored = String::from_utf8(stored).unwrap();
    assert!(stored.contains("BEGIN CERTIFICATE") && !stored.contains("PRIVATE KEY"));

    let started = Server::start(config("another key file, just as long"), rig.store.clone()).await;
    assert!(started.is_err_and(|error| error.to_string().contains("another key file")));
}
