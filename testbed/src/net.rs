//! Free ports, and an HTTPS server for the stand-ins.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::wait::Task;
use crate::{Identity, block_on};

/// Below the range that the kernel hands out, where any outgoing connection could take a port before its server binds.
const PORTS: Range<u64> = 12_000..32_000;

/// A loopback address that nothing listens on, and that this process has not been given lately.
pub fn free_address() -> Result<SocketAddr> {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(0) >> 1));
    PORTS
        .map(|_| PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % (PORTS.end - PORTS.start))
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port as u16)))
        .find(|address| TcpListener::bind(address).is_ok())
        .context("no free port on loopback")
}

/// Serves `routes` on a free port until the task is dropped.
pub fn serve_https(identity: &Identity, routes: axum::Router) -> Result<(SocketAddr, Task)> {
    let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
    #[allow(deprecated, reason = "ring is the provider that kube and rcgen already bring")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let listener = block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let address = listener.local_addr()?;

    let task = Task::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(routes.clone()));
            connections.spawn(async move {
                socket.set_nodelay(true)?;
                let stream = TokioIo::new(acceptor.accept(socket).await?);
                anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
            });
        }
    });
    Ok((address, task))
}
