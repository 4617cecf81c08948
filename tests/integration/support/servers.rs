//! Servers that belong to one test, which may therefore break them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// A shell that has read `tests/topologies.sh`. Dropping it stops its servers and removes their data.
pub struct Servers {
    shell: Child,
    output: BufReader<ChildStdout>,
}

impl Servers {
    pub fn start(commands: &str) -> Self {
        let mut shell = Command::new("bash");
        shell.current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let mut servers = Self { output: BufReader::new(shell.stdout.take().unwrap()), shell };
        servers.run(&format!("source tests/topologies.sh && {commands}"));
        servers
    }

    pub fn run(&mut self, commands: &str) {
        assert_eq!(self.ask(&format!("{{ {commands}; }} </dev/null >&2; echo $?")), "0", "{commands}");
    }

    pub fn variable(&mut self, name: &str) -> String {
        self.ask(&format!("echo \"${name}\""))
    }

    fn ask(&mut self, line: &str) -> String {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut answer = String::new();
        self.output.read_line(&mut answer).unwrap();
        answer.trim_end().into()
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        // Waiting closes the shell's input, which ends it.
        drop(self.shell.wait());
    }
}
