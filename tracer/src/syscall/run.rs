//! What a trace says of itself: when it began, and what it holds.
//!
//! These types are kept in recordings as JSON. A field that is added needs a default that is true of
//! the recordings made before it, and none may be renamed.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

use crate::format::payload::Note;
use crate::syscall::CaptureOptions;
use crate::syscall::selection::{Announce, Selection};

/// Each takes up to four in the note, which must fit a record.
const MAX_PATH_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// Nanoseconds since 1970. Most files of perf's do not say.
    pub wall_clock_ns: Option<i64>,
    pub zone: Option<Zone>,
    pub scope: Scope,
    /// Set if only the calls on some paths were kept. It is empty if those were too many to list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<Vec<u8>>>,
    /// Set in a file of the flight recorder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<Excerpt>,
    /// What made it could not see the operations inside an io_uring.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_operations: bool,
    /// How long the trace had run by the time that it is shown from.
    #[serde(skip)]
    pub skipped_ns: u64,
}

/// The part of a trace that a file has. Of what came before, it has only the state that this left.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    /// On the clock of the records.
    pub since: u64,
    /// What it was written for, in words.
    pub trigger: String,
}

/// What the source was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    pub selection: Selection,
    pub capture: CaptureOptions,
    /// Calls carry the address of their instruction.
    pub instructions: bool,
    pub announce: Announce,
    /// Perf events were sampled too.
    pub has_events: bool,
    /// The threads that were attached to.
    pub attached: Vec<u32>,
    /// It was of a cgroup, or of the machine.
    #[serde(default)]
    pub is_wide: bool,
    pub limit: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Zone {
    /// An IANA name or a POSIX rule, if the zone has one.
    name: Option<String>,
    /// At the start of the trace, for a machine that does not know the name.
    seconds_east: i32,
}

impl Run {
    pub fn starting_now(scope: Scope) -> Self {
        let (zone, now) = (TimeZone::system(), Timestamp::now());
        let name = DateTimePrinter::new().time_zone_to_string(&zone).ok();
        let zone = Zone { name, seconds_east: zone.to_offset(now).seconds() };
        let chosen = &scope.selection.paths;
        let fits = chosen.iter().map(|path| path.len() + 1).sum::<usize>() <= MAX_PATH_BYTES;
        let paths = (!chosen.is_empty()).then(|| if fits { chosen.clone() } else { Vec::new() });
        let wall_clock_ns = Some(now.as_nanosecond() as i64);
        Self {
            wall_clock_ns,
            zone: Some(zone),
            scope,
            paths,
            excerpt: None,
            lacks_operations: false,
            skipped_ns: 0,
        }
    }

    /// The same trace, as if it had begun this much later.
    pub fn skipping(&self, skipped_ns: u64) -> Self {
        let wall_clock_ns = self.wall_clock_ns.map(|it| it.saturating_add_unsigned(skipped_ns));
        Self { wall_clock_ns, skipped_ns, ..self.clone() }
    }

    pub fn to_note(&self) -> Note {
        Note::Begin(serde_json::value::to_raw_value(self).expect("a run is plain data"))
    }

    /// None unless the note is a sound [`Note::Begin`].
    pub fn from_note(note: &Note) -> Option<Self> {
        let Note::Begin(json) = note else { return None };
        let json: serde_json::Value = serde_json::from_str(json.get()).ok()?;
        let run = Self::deserialize(&json).ok()?;
        let knows_operations = json.pointer("/scope/selection/calls/opcodes").is_some();
        Some(Self { lacks_operations: run.lacks_operations || !knows_operations, ..run })
    }
}

impl Zone {
    pub fn resolve(&self) -> TimeZone {
        let named = self.name.as_ref().and_then(|n| DateTimeParser::new().parse_time_zone(n).ok());
        let offset = Offset::from_seconds(self.seconds_east).unwrap_or(Offset::UTC);
        named.unwrap_or(TimeZone::fixed(offset))
    }
}
