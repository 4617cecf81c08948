//! The CPU time that processes have used, as Linux counts it in `/proc`. Elsewhere there is no figure.

use std::collections::BTreeSet;
use std::fs::{read_dir, read_link, read_to_string};
use std::path::Path;
use std::time::Duration;

use url::Url;

/// The unit of `/proc/PID/stat`, whatever the kernel's own timer is.
const TICK: Duration = Duration::from_millis(10);
const READ_ATTEMPTS_MAX: usize = 10;
/// A tunnel or a pooler also listens on a local port, but its time is not the server's.
const SERVER_PROGRAMS: [&str; 6] = ["postgres", "postmaster", "mysqld", "mariadbd", "redis-server", "valkey-server"];
/// In the state column of `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// What a contender has used. A part is missing if one of its processes could not be read.
#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    pub service: Option<Duration>,
    /// The database server and Redis, as far as the contender uses them.
    pub stores: Option<Duration>,
}

impl CpuTime {
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, Duration::saturating_sub)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, Duration::saturating_add)
    }

    fn combine(self, other: Self, operation: fn(Duration, Duration) -> Duration) -> Self {
        let both = |left: Option<Duration>, right: Option<Duration>| Some(operation(left?, right?));
        Self { service: both(self.service, other.service), stores: both(self.stores, other.stores) }
    }
}

/// A process with all its threads and descendants, also those that have exited.
#[derive(Clone, Copy)]
pub struct ProcessTree(pub u32);

impl ProcessTree {
    /// The database or Redis server that the URL names, if it runs on this machine and may be inspected.
    pub fn serving(url: &Url, default_port: u16) -> Option<Self> {
        let address = *url.socket_addrs(|| Some(default_port)).ok()?.first()?;
        if !address.ip().is_loopback() {
            return None;
        }
        let sockets = listening_sockets(address.port());
        let pids = numbered_entries("/proc")?.into_iter();
        let owners: Vec<u32> = pids.filter(|pid| is_server(*pid) && owns_any(*pid, &sockets)).collect();
        match owners[..] {
            [pid] => Some(Self(pid)),
            _ => None,
        }
    }

    pub fn cpu_time(self) -> Option<Duration> {
        // A child that exits in the middle of a reading would be counted twice, or not at all.
        (0..READ_ATTEMPTS_MAX).find_map(|_| self.read_if_unchanged())
    }

    fn read_if_unchanged(self) -> Option<Duration> {
        let children = self.children()?;
        let stat = read_to_string(format!("/proc/{}/stat", self.0)).ok()?;
        let ticks = StatTicks::parse(&stat)?;
        // Both fall short: one is rounded down to ticks, and the other lacks the threads that have exited.
        let own = (TICK * ticks.own).max(self.live_threads_time()?);
        let mut total = own + TICK * ticks.exited_children;
        for child in &children {
            total += Self(*child).read_if_unchanged()?;
        }
        (self.children()? == children).then_some(total)
    }

    /// The named file of each thread.
    fn thread_files(self, name: &str) -> Option<Vec<String>> {
        let folder = format!("/proc/{}/task", self.0);
        let threads = numbered_entries(&folder)?;
        threads.iter().map(|thread| read_to_string(format!("{folder}/{thread}/{name}")).ok()).collect()
    }

    fn children(self) -> Option<BTreeSet<u32>> {
        let lists = self.thread_files("children")?;
        lists.iter().flat_map(|list| list.split_whitespace()).map(|pid| pid.parse().ok()).collect()
    }

    fn live_threads_time(self) -> Option<Duration> {
        let mut nanoseconds = 0;
        for schedstat in self.thread_files("schedstat")? {
            nanoseconds += schedstat.split_whitespace().next()?.parse::<u64>().ok()?;
        }
        Some(Duration::from_nanos(nanoseconds))
    }
}

/// User and system time together.
struct StatTicks {
    own: u32,
    exited_children: u32,
}

impl StatTicks {
    fn parse(stat: &str) -> Option<Self> {
        // The second field is the program's name in parentheses, which may itself hold spaces and parentheses.
        let (_, from_third) = stat.rsplit_once(')')?;
        let fields: Vec<&str> = from_third.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u32>().ok();
        Some(Self { own: field(14)? + field(15)?, exited_children: field(16)? + field(17)? })
    }
}

fn numbered_entries(folder: &str) -> Option<Vec<u32>> {
    let entries = read_dir(folder).ok()?.flatten();
    Some(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// As the links in `/proc/PID/fd` name them.
fn listening_sockets(port: u16) -> Vec<String> {
    let port_suffix = format!(":{port:04X}");
    let mut sockets = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        for line in read_to_string(table).unwrap_or_default().lines() {
            let fields: Vec<&str> = line.split_whitespace().collect();
            if let [_, local_address, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..]
                && local_address.ends_with(&port_suffix)
            {
                sockets.push(format!("socket:[{inode}]"));
            }
        }
    }
    sockets
}

fn is_server(pid: u32) -> bool {
    read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|program| SERVER_PROGRAMS.contains(&program.trim()))
}

fn owns_any(pid: u32, sockets: &[String]) -> bool {
    let Ok(descriptors) = read_dir(format!("/proc/{pid}/fd")) else { return false };
    let mut open_files = descriptors.flatten().filter_map(|descriptor| read_link(descriptor.path()).ok());
    open_files.any(|file| sockets.iter().any(|socket| file == Path::new(socket)))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_time_of_a_child_counts_after_it_has_exited() {
        // The inner shell works, prints the nanoseconds that it has run for, and exits.
        let worker = "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done; cat /proc/$$/schedstat; true";
        let mut command = Command::new("sh");
        command.args(["-c", r#"sh -c "$0"; echo exited; read -r _"#, worker]);
        let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines: Vec<_> = BufReader::new(shell.stdout.take().unwrap()).lines().take(2).map(Result::unwrap).collect();
        let worked = Duration::from_nanos(lines[0].split(' ').next().unwrap().parse().unwrap());

        let counted = ProcessTree(shell.id()).cpu_time().unwrap();
        shell.wait().unwrap();
        assert!(worked > 5 * TICK && counted.abs_diff(worked) < 3 * TICK, "counted {counted:?} of {worked:?}");
    }

    #[test]
    fn a_listener_that_is_no_database_server_gives_no_figure() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        assert!(owns_any(std::process::id(), &listening_sockets(address.port())));
        assert!(ProcessTree::serving(&format!("postgres://{address}").parse().unwrap(), 0).is_none());
    }
}
