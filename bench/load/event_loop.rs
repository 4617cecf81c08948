//! One thread of the generator: its sockets, and the schedule that it shares with the others.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::tally::{Click, LoadTally, NO_ANSWER, UNSENT};
use super::traffic::RequestSource;
use super::{HttpEndpoint, LoadPace};
use crate::terminal;
use crate::wire::{AnswerBuffer, RequestBuffer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A phase in which requests wait this long and none is served gives up on them, and ends.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the loop shows progress and looks for an interrupt and for a stall.
const TICK: Duration = Duration::from_millis(100);
/// The poller rounds its time-out up to this, which would make an open loop's requests late.
const POLL_RESOLUTION: Duration = Duration::from_millis(1);
const SHORT_SLEEP: Duration = Duration::from_micros(100);
/// An open loop has this long after its end to send what fell due before it.
const CATCH_UP: Duration = Duration::from_millis(250);

pub struct LoadPhase<'a> {
    pub traffic: &'a dyn RequestSource,
    pub pace: LoadPace<'a>,
    pub start: Instant,
    pub sent: AtomicU64,
}

enum NextSend {
    /// Send a request, and count its latency from this instant.
    Send(Instant),
    Wait(Duration),
    Over,
}

impl LoadPhase<'_> {
    fn stopped(&self) -> bool {
        self.pace.stop.is_some_and(|stop| stop.load(Relaxed))
    }

    /// When an open loop intends to send its request of this number, from the start.
    fn due(&self, number: u64) -> Option<Duration> {
        self.pace.rate.map(|rate| Duration::try_from_secs_f64(number as f64 / rate).unwrap_or(Duration::MAX))
    }

    fn claim_send(&self) -> NextSend {
        let elapsed = self.start.elapsed();
        loop {
            let number = self.sent.load(Relaxed);
            let due = self.due(number).unwrap_or(elapsed);
            let out_of_time = due >= self.pace.duration || elapsed >= self.pace.duration + CATCH_UP;
            if out_of_time || number >= self.pace.requests || self.stopped() {
                return NextSend::Over;
            }
            if due > elapsed {
                return NextSend::Wait(due - elapsed);
            }
            if self.sent.compare_exchange_weak(number, number + 1, Relaxed, Relaxed).is_ok() {
                return NextSend::Send(self.start + due);
            }
        }
    }

    /// Leaving out what a slow server kept us from sending would understate its latency.
    pub fn count_unsent(&self, tally: &mut LoadTally) {
        if self.stopped() {
            return;
        }
        let dues = (self.sent.load(Relaxed)..self.pace.requests).map_while(|number| self.due(number));
        for due in dues.take_while(|due| *due < self.pace.duration) {
            tally.outcomes.add_errors(UNSENT, 1);
            tally.add_latency(tally.elapsed.saturating_sub(due));
        }
    }
}

struct LoadConnection {
    address: SocketAddr,
    stream: TcpStream,
    request: RequestBuffer,
    /// The rest of a request that the socket did not take at once.
    backlog: Vec<u8>,
    received: AnswerBuffer,
    in_flight: Option<(Click, Instant)>,
}

impl LoadConnection {
    fn flush(&mut self) -> io::Result<()> {
        while !self.backlog.is_empty() {
            let written = self.stream.write(&self.backlog)?;
            self.backlog.drain(..written);
        }
        Ok(())
    }
}

pub struct EventLoop {
    poll: Poll,
    connections: Vec<LoadConnection>,
    /// Used in turn, so that an open loop leaves none idle for long enough to be closed.
    idle: VecDeque<usize>,
    tally: LoadTally,
}

impl EventLoop {
    pub fn connect<'a>(endpoints: impl Iterator<Item = &'a HttpEndpoint>) -> Result<Self> {
        let poll = Poll::new()?;
        let connection = |(index, endpoint): (usize, &HttpEndpoint)| {
            Ok(LoadConnection {
                address: endpoint.address,
                stream: open(&poll, endpoint.address, index)?,
                request: RequestBuffer::new(&endpoint.host),
                backlog: Vec::new(),
                received: AnswerBuffer::default(),
                in_flight: None,
            })
        };
        let connections: Vec<_> = endpoints.enumerate().map(connection).collect::<Result<_>>()?;
        Ok(Self { poll, idle: (0..connections.len()).collect(), connections, tally: LoadTally::default() })
    }

    pub fn run(&mut self, phase: &LoadPhase) -> Result<LoadTally> {
        let mut events = Events::with_capacity(1024);
        let mut last_tick = phase.start;
        let mut last_progress = phase.start;
        let mut shown = 0;
        while let Some(longest_wait) = self.send_what_is_due(phase)? {
            let timeout = longest_wait.saturating_sub(POLL_RESOLUTION);
            if timeout.is_zero() {
                std::thread::sleep(longest_wait.min(SHORT_SLEEP));
            }
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
            for event in &events {
                self.advance(event.token().0, phase)?;
                self.send_what_is_due(phase)?;
            }
            if last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                terminal::check_interrupt()?;
                let decided = self.tally.outcomes.decided();
                let fresh = decided - shown;
                shown = decided;
                terminal::count_answers(fresh);
                if fresh > 0 || self.idle.len() == self.connections.len() {
                    last_progress = last_tick;
                } else if last_tick - last_progress > STALL_TIMEOUT {
                    self.give_up(phase)?;
                    break;
                }
            }
        }
        self.tally.elapsed = phase.start.elapsed();
        Ok(std::mem::take(&mut self.tally))
    }

    /// Returns how long the loop may wait for answers, or nothing once the phase is over.
    fn send_what_is_due(&mut self, phase: &LoadPhase) -> Result<Option<Duration>> {
        while let Some(&index) = self.idle.front() {
            let intended = match phase.claim_send() {
                NextSend::Send(intended) => intended,
                NextSend::Wait(pause) => return Ok(Some(pause.min(TICK))),
                NextSend::Over if self.idle.len() == self.connections.len() => return Ok(None),
                NextSend::Over => return Ok(Some(TICK)),
            };
            self.idle.pop_front();
            let connection = &mut self.connections[index];
            let click = phase.traffic.write(&mut connection.request);
            connection.in_flight = Some((click, intended));
            connection.backlog.extend_from_slice(connection.request.finish());
            match connection.flush() {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    // Asked for only when needed, because it wakes the loop for nothing otherwise.
                    let both = Interest::READABLE | Interest::WRITABLE;
                    self.poll.registry().reregister(&mut connection.stream, Token(index), both)?;
                }
                Err(_) => self.reconnect(index, phase)?,
            }
        }
        Ok(Some(TICK))
    }

    fn advance(&mut self, index: usize, phase: &LoadPhase) -> Result<()> {
        let connection = &mut self.connections[index];
        loop {
            match connection.flush().and_then(|()| connection.received.fill(&mut connection.stream)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(_) => return self.reconnect(index, phase),
            }
            // Nothing follows a whole answer, which saves the read that would only say so.
            if let Some(answer) = connection.received.answer()? {
                let (click, intended) = connection.in_flight.take().context("the server answered twice")?;
                self.tally.add_latency(intended.elapsed());
                phase.traffic.read(click, &answer, &mut self.tally)?;
                let closing = answer.closing;
                connection.received.clear();
                self.idle.push_back(index);
                return if closing { self.reconnect(index, phase) } else { Ok(()) };
            }
        }
    }

    fn give_up(&mut self, phase: &LoadPhase) -> Result<()> {
        for index in 0..self.connections.len() {
            if self.connections[index].in_flight.is_some() {
                self.reconnect(index, phase)?;
            }
        }
        Ok(())
    }

    fn reconnect(&mut self, index: usize, phase: &LoadPhase) -> Result<()> {
        let connection = &mut self.connections[index];
        if let Some((_, intended)) = connection.in_flight.take() {
            self.tally.add_latency(intended.elapsed());
            self.tally.outcomes.add_errors(NO_ANSWER, phase.traffic.attempts_per_request());
            self.idle.push_back(index);
        }
        connection.backlog.clear();
        connection.received.clear();
        connection.stream = open(&self.poll, connection.address, index)?;
        Ok(())
    }
}

fn open(poll: &Poll, address: SocketAddr, index: usize) -> Result<TcpStream> {
    let stream = std::net::TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)
        .with_context(|| format!("could not connect to {address}"))?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    let mut stream = TcpStream::from_std(stream);
    poll.registry().register(&mut stream, Token(index), Interest::READABLE)?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::traffic::PathReads;

    /// Ten requests at one a second, as if the phase had begun `age_seconds` ago and sent nothing.
    fn stalled(traffic: &PathReads, age_seconds: u64) -> LoadPhase<'_> {
        let pace = LoadPace::lasting(Duration::from_secs(10)).at(Some(1.0));
        LoadPhase { traffic, pace, start: Instant::now() - Duration::from_secs(age_seconds), sent: AtomicU64::new(0) }
    }

    #[test]
    fn a_late_request_counts_from_its_intended_start() {
        let traffic = PathReads("/".into());
        let phase = stalled(&traffic, 2);
        for second in 0..=2 {
            let intended = phase.start + Duration::from_secs(second);
            assert!(matches!(phase.claim_send(), NextSend::Send(from) if from == intended));
        }
    }

    #[test]
    fn requests_that_were_never_sent_are_errors_with_a_latency() {
        let traffic = PathReads("/".into());
        let phase = stalled(&traffic, 11);
        assert!(matches!(phase.claim_send(), NextSend::Over));
        let mut tally = LoadTally::default();
        tally.elapsed = Duration::from_secs(11);
        phase.count_unsent(&mut tally);
        assert_eq!(tally.outcomes.errors[UNSENT], 10);
        assert!(tally.latency().max_ms >= 11_000.0);
    }
}
