//! Being let in to etcd, or told why not.

use std::{path::Path, time::Duration};

use futures_util::StreamExt;
use kafila_store::{EtcdConfig, EtcdStore, Store};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::{etcd::Etcd, keys, put};

async fn assert_refused(config: EtcdConfig, words: &str) {
    let error = match EtcdStore::connect(config) {
        Ok(store) => store.commit(put("refused", "1")).await.unwrap_err(),
        Err(error) => error,
    };
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
}

pub async fn mistaken_settings_are_named() {
    let at = |endpoint: &str| EtcdConfig { endpoints: vec![endpoint.into()], ..Default::default() };
    assert_refused(EtcdConfig::default(), "no etcd endpoint").await;
    for endpoint in ["", "unix://etcd", "etcd:99999", "http://etcd/v3", "me:secret@etcd:2379"] {
        let refused = EtcdStore::connect(at(endpoint)).err().unwrap();
        assert!(refused.to_string().contains("is not an etcd endpoint"), "{refused}");
    }
    assert!(EtcdStore::connect(at("[::1]")).is_ok());
    assert_refused(at("https://127.0.0.1"), "needs a ca_file").await;
    let empty = EtcdConfig { ca_file: Some("/dev/null".into()), ..at("127.0.0.1") };
    assert_refused(empty, "cannot read /dev/null").await;
}

/// Writes `<name>-ca.pem`, and `<name>.pem` and `<name>.key` under it.
fn certify(directory: &Path, name: &str, host: String) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host]).unwrap().signed_by(&key, &authority).unwrap();
    let files = [("-ca.pem", authority.pem()), (".pem", leaf.pem()), (".key", key.serialize_pem())];
    for (suffix, text) in files {
        std::fs::write(directory.join(format!("{name}{suffix}")), text).unwrap();
    }
}

pub async fn tls_checks_both_sides() {
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str| directory.path().join(name);
    let flags = [
        format!("--cert-file={}", file("server.pem").display()),
        format!("--key-file={}", file("server.key").display()),
        format!("--trusted-ca-file={}", file("client-ca.pem").display()),
        "--client-cert-auth".into(),
    ];
    let mut etcd = Etcd::spawn(1, "https", &flags.each_ref().map(String::as_str));
    // Its address is known only now.
    etcd.members[0].kill();
    certify(directory.path(), "server", etcd.members[0].address.ip().to_string());
    certify(directory.path(), "client", "kafila".into());
    etcd.members[0].restart();

    let config = EtcdConfig {
        ca_file: Some(file("server-ca.pem")),
        client_certificate: Some((file("client.pem"), file("client.key"))),
        ..etcd.config()
    };
    let store = EtcdStore::connect(config.clone()).unwrap();
    let _lease = store.hold("leader", Vec::new()).await.unwrap();
    let (_, mut commits) = store.follow().await.unwrap();
    assert_eq!(store.commit(put("a", "1")).await.unwrap(), commits.next().await.unwrap().revision);

    let mistrusting = EtcdConfig { ca_file: Some(file("client-ca.pem")), ..config.clone() };
    assert_refused(mistrusting, "invalid peer certificate").await;
    let plain = vec![format!("http://{}", etcd.members[0].address)];
    assert_refused(EtcdConfig { endpoints: plain, ..config.clone() }, "use https://").await;
    assert_refused(EtcdConfig { client_certificate: None, ..config }, "etcd at").await;
    assert!(!keys(&store).await.contains(&"refused".into()));
}

pub async fn a_login_is_checked_and_renewed() {
    let etcd = Etcd::start(1, &["--auth-token-ttl=2", "--bcrypt-cost=4"]).await;
    let operator = &etcd.members[0];
    for name in ["root", "kafila"] {
        operator.post("auth/user/add", json!({ "name": name, "password": "secret" }));
        operator.post("auth/role/add", json!({ "name": name }));
        operator.post("auth/user/grant", json!({ "user": name, "role": name }));
    }
    // From "/kafila/" to "/kafila0", as `etcdctl role grant-permission --prefix` gives.
    let perm =
        json!({ "permType": "READWRITE", "key": "L2thZmlsYS8=", "range_end": "L2thZmlsYTA=" });
    operator.post("auth/role/grant", json!({ "name": "kafila", "perm": perm }));
    operator.post("auth/enable", json!({}));

    let login = |password: &str| EtcdConfig {
        login: Some(("kafila".into(), password.into())),
        ..etcd.config()
    };
    assert_refused(etcd.config(), "requires a username and password").await;
    assert_refused(login("wrong"), "authentication failed").await;
    assert_refused(EtcdConfig { prefix: "/other".into(), ..login("secret") }, "denied").await;
    let stranger = EtcdStore::connect(login("wrong")).unwrap();
    assert!(stranger.hold("leader", Vec::new()).await.is_err(), "this is no outage");

    let store = EtcdStore::connect(login("secret")).unwrap();
    let lease = store.hold("leader", Vec::new()).await.unwrap();
    let _keeper = tokio::spawn(lease.kept);
    let (_, mut commits) = store.follow().await.unwrap();
    // Nothing tells of a token's expiry, and to try it is to prolong it.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!(store.commit(put("a", "1")).await.unwrap(), commits.next().await.unwrap().revision);
    assert_eq!(keys(&store).await, ["a", "leader"]);
}
