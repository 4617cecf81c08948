//! A child process that logs to a file, and is killed when dropped.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::api::{ApiClient, ServiceKeys};
use crate::cpu::ProcessTree;
use crate::load::{HttpEndpoint, core_count};
use crate::terminal;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const LOG_LINES_SHOWN: usize = 5;

pub struct Process {
    child: Child,
    log: NamedTempFile,
}

/// A command for a program of the build in `folder`, or else of the build that this program is part of.
pub fn program(folder: Option<&Path>, name: &str) -> Result<Command> {
    let path = match folder {
        Some(folder) => folder.join(name),
        None => std::env::current_exe()?.with_file_name(name),
    };
    ensure!(path.exists(), "{} is missing; build or install all of the package's programs", path.display());
    Ok(Command::new(path))
}

pub fn free_endpoint() -> Result<HttpEndpoint> {
    let address: SocketAddr = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    Ok(HttpEndpoint { address, host: address.to_string() })
}

impl Process {
    pub fn spawn(command: &mut Command, output: impl Into<Stdio>) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let child = command.stdin(Stdio::null()).stdout(output).stderr(log.reopen()?).spawn();
        Ok(Self { child: child.with_context(|| format!("could not start {}", command.get_program().display()))?, log })
    }

    /// Starts one of so many instances of a server, on its share of the cores, and waits until it is ready.
    pub fn serve(command: &mut Command, endpoint: &HttpEndpoint, instances: usize) -> Result<Self> {
        command.env("TOKIO_WORKER_THREADS", core_count().div_ceil(instances).to_string());
        let mut process = Self::spawn(command, Stdio::null())?;
        let api = ApiClient { endpoint: endpoint.clone(), keys: ServiceKeys::default() };
        terminal::wait_for("the server to start", START_TIMEOUT, || match process.exit_status()? {
            Some(status) => bail!("the server did not start ({status}): {}", process.log()),
            None => Ok(api.get("/readyz").ok()),
        })?;
        Ok(process)
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn log(&self) -> String {
        let log = std::fs::read_to_string(self.log.path()).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        ProcessTree(self.child.id()).cpu_time()
    }

    pub fn memory_mb(&self) -> Option<f64> {
        self.status_mb("VmRSS:")
    }

    pub fn peak_memory_mb(&self) -> Option<f64> {
        self.status_mb("VmHWM:")
    }

    /// Linux keeps the high-water mark, which sampling would miss. Elsewhere there is no figure.
    fn status_mb(&self, field: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        let kibibytes: f64 = value.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes * 1024.0 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
