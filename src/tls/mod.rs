//! The serving certificate: where it comes from, and how it changes without a restart.

mod files;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
pub use files::CertificateFiles;
use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

/// The one crypto provider, which kube and rcgen use too.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is small and builds without CMake")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The certificate that new connections get.
#[derive(Debug)]
pub struct Serving {
    current: RwLock<Option<Arc<CertifiedKey>>>,
    expiry: prometheus::IntGaugeVec,
}

impl Serving {
    pub fn new(metrics: &crate::metrics::Metrics) -> Arc<Self> {
        Arc::new(Self { current: RwLock::default(), expiry: metrics.certificate_expiry.clone() })
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor> {
        let builder =
            rustls::ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    /// Leaves the current certificate in place if these are not a usable pair.
    fn install(&self, chain_pem: &[u8], key_pem: &[u8]) -> Result<()> {
        let chain = certificates(chain_pem)?;
        // The error could quote the key.
        let key = PrivateKeyDer::from_pem_slice(key_pem).map_err(|_| anyhow!("the key is not a private key in PEM"))?;
        let expires = chain.iter().map(|der| Ok(validity(der)?.1)).collect::<Result<Vec<_>>>()?.into_iter().min();
        let pair = CertifiedKey::from_der(chain, key, &provider()).context("the key does not fit the certificate")?;
        let previous = self.current.write().replace(Arc::new(pair.clone()));
        if let Some(expires) = expires.filter(|_| previous.is_none_or(|previous| previous.cert != pair.cert)) {
            self.expiry.with_label_values(&["serving"]).set(expires.as_second());
            tracing::info!(%expires, "serving certificate loaded");
        }
        Ok(())
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.read().clone()
    }
}

/// At least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let chain =
        CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|chain| !chain.is_empty());
    chain.context("there is no certificate in PEM")
}

/// From when and until when.
pub fn validity(certificate: &CertificateDer) -> Result<(Timestamp, Timestamp)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).context("the certificate is not valid X.509")?;
    let at = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
    Ok((at(parsed.validity().not_before), at(parsed.validity().not_after)))
}
