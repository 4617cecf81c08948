//! Holds what clients were told against every state that the database passed through, and each of those
//! states against the one before. The rules are written out again here, so that a mistake in `decide` shows.

mod commits;
mod fairness;
mod refusals;
mod rules;
mod successes;

pub use fairness::overtakings;

use super::history::{RunHistory, SentRequest};
use crate::queue::Failure;

/// Returns a sentence for each thing that is wrong.
pub fn audit(history: &RunHistory) -> Vec<String> {
    let mut findings = commits::check(history);
    findings.extend(history.requests.iter().filter_map(|request| check_answer(history, request).err()));
    // A wider lane does not promise any order.
    if history.width.get() == 1 {
        findings.extend(overtakings(history));
    }
    findings
}

/// An answer must be true of one state that was current between the sending, or the last poll, and the answer.
pub fn check_answer(history: &RunHistory, request: &SentRequest) -> Result<(), String> {
    let Some((answered, answer)) = &request.answer else { return Ok(()) };
    let mut periods = history.periods(request.item, request.polled.unwrap_or(request.sent), *answered);
    match answer {
        Ok(success) => {
            if !periods.any(|period| successes::is_stored(&request.command, &success.outcome, &period)) {
                return Err(format!("promise 2: acknowledged but not stored: {request:?}"));
            }
        }
        Err(Failure::Refused(refusal)) => {
            if !periods.any(|period| refusals::is_justified(&request.command, refusal, &period)) {
                return Err(format!("promise 4: no committed state justifies {request:?}"));
            }
        }
        Err(Failure::Damaged) => return Err(format!("sound rows were taken for damaged: {request:?}")),
        // These two say only that nothing was written, and `commits` finds any write that belies them.
        Err(Failure::Overloaded | Failure::Unavailable) => {}
        // This one says nothing.
        Err(Failure::OutcomeUnknown) => {}
    }
    Ok(())
}
