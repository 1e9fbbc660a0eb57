//! What a loop of sleeps looks at between them, which is what it is waiting for.

use crate::base::human::printable;
use crate::syscall::{self, decode};
use crate::trace::Call;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// Of several, the one that says most is kept.
    pub rank: u8,
    /// To follow "it".
    pub text: String,
}

impl Check {
    /// None for a call that waits for nothing by being repeated.
    pub fn of(call: &Call<'_>) -> Option<Self> {
        let invocation = &call.invocation;
        let name =
            syscall::lookup(invocation.abi, invocation.number).filter(|it| it.may_check())?.name;
        let path = || decode::main_file(invocation).map(|it| printable(&it));
        let (rank, text) = match (name, invocation.args, invocation.outcome.errno()) {
            ("kill", [pid, 0, ..], None) => {
                (2, format!("found that pid {} was still there", pid as i32))
            }
            (.., Some(errno)) if i32::from(errno) == libc::ENOENT => {
                (1, format!("found that {} was not there yet", path()?))
            }
            _ => (0, format!("called {name} on {}", path()?)),
        };
        Some(Self { rank, text })
    }
}
