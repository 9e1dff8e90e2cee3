//! The shared runtime, and waiting for a condition.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

/// Only a failure waits this long, so it is sized for a badly overloaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// The runtime that clients and stand-ins live on. It lasts as long as the process.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads for the testbed's runtime"));
    &RUNTIME
}

/// Runs a future, such as a call on [`Cluster::client`](crate::Cluster::client), on the shared [`runtime`].
pub fn block_on<F: Future>(future: F) -> F::Output {
    runtime().block_on(future)
}

/// Polls until `check` gives a value. An error from it ends the wait at once.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = check()? {
            return Ok(value);
        }
        if start.elapsed() > PATIENCE {
            bail!("gave up waiting for {what} after {} s", PATIENCE.as_secs());
        }
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}

/// Background work that ends when dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime().spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
