//! The progress line and Ctrl-C: the two things that there is only one of in a process.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {prefix} {msg}: {human_pos} answers, {per_sec:0}");
    let line = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    line.enable_steady_tick(Duration::from_millis(200));
    line
});

/// Turns the first signal into an error from [`check_interrupt`], so that scratch data is removed
/// on the way out. A second one ends the process at once.
pub fn catch_interrupts() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if INTERRUPTED.swap(true, Relaxed) {
                std::process::exit(130);
            }
        }
    });
    Ok(())
}

pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Relaxed), "interrupted");
    Ok(())
}

/// Asks again and again until there is a value, an error, an interrupt or a time-out.
pub fn wait_for<T>(what: &str, timeout: Duration, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = ask()? {
            return Ok(value);
        }
        check_interrupt()?;
        ensure!(start.elapsed() < timeout, "waited {timeout:?} in vain for {what}");
        // Short waits are timed closely, and long ones cost little.
        std::thread::sleep((start.elapsed() / 50).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

pub fn show_trial(name: String) {
    PROGRESS.set_prefix(name);
    show_step("starting");
}

pub fn show_step(step: &'static str) {
    PROGRESS.set_message(step);
    PROGRESS.reset();
}

pub fn count_answers(count: u64) {
    PROGRESS.inc(count);
}

/// Writes a line that stays, also where there is no terminal to show progress on.
pub fn log(line: &str) {
    PROGRESS.suspend(|| eprintln!("{line}"));
}

pub fn clear_progress() {
    PROGRESS.finish_and_clear();
}
