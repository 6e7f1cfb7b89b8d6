//! Where etcd is and how to be let in.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use http::Uri;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem, pem::PemObject},
};
use tokio_rustls::TlsConnector;

use super::{member::Member, wire::Authenticate};

const CLIENT_PORT: u16 = 2379;

/// Not `Debug`: it holds a password.
#[derive(Clone, Default)]
pub struct EtcdConfig {
    /// Each is `[http[s]://]host[:port]`. The first is used until it fails.
    pub endpoints: Vec<String>,
    /// Keys are `<prefix>/<key>`, so that clusters and other programs can share one etcd.
    pub prefix: String,
    /// Turns TLS on, with these authorities and no others.
    pub ca_file: Option<PathBuf>,
    /// The certificate and its key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    /// The username and password.
    pub login: Option<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("no etcd endpoint is given")]
    NoEndpoint,
    #[error("{0:?} is not an etcd endpoint such as \"https://10.0.0.1:2379\"")]
    Endpoint(String),
    #[error("{0} needs a ca_file to check etcd's certificate against")]
    NoAuthority(String),
    #[error("{0} is plain HTTP, but a ca_file is given: use https://")]
    Plaintext(String),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Pem(PathBuf, pem::Error),
    #[error("cannot use the certificates for etcd: {0}")]
    Tls(#[from] rustls::Error),
}

impl EtcdConfig {
    pub(super) fn members(&self) -> Result<Vec<Member>, ConfigError> {
        if self.endpoints.is_empty() {
            return Err(ConfigError::NoEndpoint);
        }
        let tls = match (&self.ca_file, &self.client_certificate) {
            (Some(ca_file), _) => Some(self.connector(ca_file)?),
            (None, Some(_)) => return Err(ConfigError::NoAuthority("a client certificate".into())),
            (None, None) => None,
        };
        self.endpoints.iter().map(|endpoint| self.member(endpoint, tls.clone())).collect()
    }

    fn member(&self, endpoint: &str, tls: Option<TlsConnector>) -> Result<Member, ConfigError> {
        let malformed = || ConfigError::Endpoint(endpoint.into());
        let uri: Uri = endpoint.parse().map_err(|_| malformed())?;
        let scheme = match (uri.scheme_str(), &tls) {
            (None | Some("http"), None) => "http",
            (None | Some("https"), Some(_)) => "https",
            (Some("https"), None) => return Err(ConfigError::NoAuthority(endpoint.into())),
            (Some("http"), Some(_)) => return Err(ConfigError::Plaintext(endpoint.into())),
            (Some(_), _) => return Err(malformed()),
        };
        let (authority, host) = uri.authority().zip(uri.host()).ok_or_else(malformed)?;
        let port = uri.port_u16().or((authority == host).then_some(CLIENT_PORT));
        let plain = matches!(uri.path(), "" | "/") && !endpoint.contains(['@', '?']);
        let address = format!("{host}:{}", port.filter(|_| plain).ok_or_else(malformed)?);
        let name = ServerName::try_from(host.trim_matches(['[', ']'])).map_err(|_| malformed())?;
        Ok(Member {
            origin: format!("{scheme}://{address}").parse().map_err(|_| malformed())?,
            address,
            tls: tls.map(|connector| (connector, name.to_owned())),
            login: self.login.clone().map(|(name, password)| Authenticate { name, password }),
            connection: Default::default(),
        })
    }

    fn connector(&self, ca_file: &Path) -> Result<TlsConnector, ConfigError> {
        let mut roots = RootCertStore::empty();
        certificates(ca_file)?.into_iter().try_for_each(|authority| roots.add(authority))?;
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config = match &self.client_certificate {
            Some((certificate, key)) => builder.with_client_auth_cert(
                certificates(certificate)?,
                PrivateKeyDer::from_pem_file(key)
                    .map_err(|error| ConfigError::Pem(key.clone(), error))?,
            )?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| ConfigError::Pem(file.into(), error))
}
