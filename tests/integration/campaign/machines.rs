//! What the campaign breaks: database servers of its own, and the clocks of processes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout};

use crate::support::{Session, eventually};

/// The wall clock of the processes that start with its environment.
pub struct Clock(TempDir);

impl Clock {
    pub fn new() -> Self {
        let clock = Self(TempDir::new().unwrap());
        // PostgreSQL may run as another user.
        fs::set_permissions(&clock.0, fs::Permissions::from_mode(0o755)).unwrap();
        clock.set(0);
        clock
    }

    /// Takes effect within a second.
    pub fn set(&self, offset_seconds: i64) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, format!("{offset_seconds:+}\n")).unwrap();
        fs::rename(draft, self.0.path().join("offset")).unwrap();
    }

    /// libfaketime leaves these behind when its process is killed.
    pub fn tidy_up_after(process: u32) {
        for name in ["faketime_shm", "sem.faketime_sem"] {
            drop(fs::remove_file(format!("/dev/shm/{name}_{process}")));
        }
    }

    pub fn environment(&self) -> [(&'static str, String); 5] {
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        assert!(fs::exists(&library).unwrap(), "the campaign needs {library}, from Debian's libfaketime");
        [
            ("LD_PRELOAD", library),
            ("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset").display().to_string()),
            ("FAKETIME_CACHE_DURATION", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ]
    }
}

pub struct Server {
    pub url: String,
    pub clock: Clock,
    // The script stops the server when its input closes, so this is dropped before the script is awaited.
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    _script: Awaited,
}

struct Awaited(Child);

impl Drop for Awaited {
    fn drop(&mut self) {
        drop(self.0.wait());
    }
}

impl Server {
    pub async fn start(engine: &str) -> Self {
        let clock = Clock::new();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/campaign/server.sh"));
        command.arg(engine).args(clock.environment().map(|(name, value)| format!("{name}={value}")));
        let mut script = Awaited(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let input = ChildStdin::from_std(script.0.stdin.take().unwrap()).unwrap();
        let mut output = BufReader::new(ChildStdout::from_std(script.0.stdout.take().unwrap()).unwrap()).lines();
        let url = output.next_line().await.unwrap().unwrap_or_else(|| panic!("{engine} did not start"));
        Self { url, clock, input, output, _script: script }
    }

    pub async fn tell(&mut self, verb: &str) {
        self.input.write_all(format!("{verb}\n").as_bytes()).await.unwrap();
        assert_eq!(self.output.next_line().await.unwrap().as_deref(), Some(verb));
    }

    /// Returns once the server takes connections, starting it if need be.
    pub async fn revive(&mut self) {
        eventually("the database returns", async || {
            self.tell("start").await;
            Session::try_open(&self.url).await.is_ok()
        })
        .await;
    }

    /// Every connection that the server has left.
    pub async fn exhaust(&self) -> Vec<Session> {
        let mut sessions = vec![];
        while let Ok(session) = Session::try_open(&self.url).await {
            sessions.push(session);
            assert!(sessions.len() < 200, "the server's connection limit is not in force");
        }
        sessions
    }
}
