//! A process's CPU time and memory, from Linux's /proc.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Process;

impl Process {
    /// User and system time of all its threads, in ticks of 10 ms.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        let (_, after_name) = stat.rsplit_once(") ").context("no name in /proc/PID/stat")?;
        let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        Ok(Duration::from_millis(10 * ticks))
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.status_mib("VmRSS:")
    }

    pub fn peak_mib(&self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    fn status_mib(&self, field: &str) -> Result<f64> {
        let status = self.proc_file("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
        Ok(kib.with_context(|| format!("no {field} in /proc/PID/status"))?.parse::<f64>()? / 1024.0)
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).context("measuring a process needs Linux's /proc")
    }
}
