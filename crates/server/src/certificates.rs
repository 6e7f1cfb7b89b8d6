//! Who may have which certificate.

use kafila_link::{Issued, Subject};
use kafila_model::{NodeId, Snapshot};
use kafila_trust::Authority;

use crate::{ServerConfig, ServerError, state::State};

/// Also finds out at once whether this server has the cluster's key file.
pub async fn found_cluster(config: &ServerConfig, state: &State) -> Result<(), ServerError> {
    let found = |snapshot: &Snapshot| {
        if snapshot.cluster().is_some() {
            return Ok(Vec::new());
        }
        let (cluster, secrets) = Authority::found(&config.info.datacenter, &config.sealing)?;
        Ok(vec![cluster.into(), secrets.into()])
    };
    authority(config, &*state.update(found).await?).map(drop)
}

/// Opened for each use, because a restore replaces it.
pub fn authority(config: &ServerConfig, snapshot: &Snapshot) -> Result<Authority, ServerError> {
    let missing = || ServerError::Invalid("the cluster's certificate authority is missing".into());
    let (cluster, secrets) = snapshot.cluster().zip(snapshot.secrets()).ok_or_else(missing)?;
    Ok(Authority::open(cluster, secrets, &config.sealing)?)
}

pub fn issue(
    config: &ServerConfig,
    snapshot: &Snapshot,
    node: NodeId,
    subject: &Subject,
    request: &str,
) -> Result<Issued, String> {
    let authority = authority(config, snapshot).map_err(|error| error.to_string())?;
    let identity = match subject {
        Subject::Proxy => authority.cluster().proxy_identity(node),
        Subject::Service(name) => {
            let live = snapshot.allocations_on(node).filter(|it| !snapshot.has_ended(it.id));
            if !live.flat_map(|it| &it.services).any(|service| service.name == *name) {
                return Err(format!("the node runs no instance of \"{name}\""));
            }
            authority.cluster().identity(name)
        }
    };
    let lifetime = config.certificate_lifetime;
    let certificate =
        authority.certify(&identity, request, lifetime).map_err(|error| error.to_string())?;
    Ok(Issued { certificate, renew_after: lifetime / 3 })
}
