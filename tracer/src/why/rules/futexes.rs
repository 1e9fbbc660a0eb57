//! A mutex is a stall. A condition variable or a join is idle. All three are the same call, so the
//! functions that made it tell them apart, and without names the conventions of the lock word do.

use super::Wait;
use crate::base::ids::Tid;
use crate::syscall::capture::{Invocation, Outcome, Phase};
use crate::syscall::futex_word;
use crate::syscall::{self, CallKind};
use crate::trace::{Activity, Call};
use crate::why::cause::{Cause, Idle, Judgement};

/// The frames from the call outwards that belong to the primitive, and not yet to the program.
const DEPTH: usize = 8;

/// Parts of function names, in lower case and without underscores.
const LOCKS: [&str; 5] = ["mutexlock", "mutexcondlock", "llllock", "rwlock", "mutex::lock"];
const LOCKS_THAT_PARK: [&str; 7] = [
    "monitor::enter",
    "takegil",
    "pyevalrestorethread",
    "lockslow",
    "lockcontended",
    "reentrantlock.lock",
    "runtime.lock2",
];
const CONDITIONS: [&str; 5] = ["condwait", "condtimedwait", "condclockwait", "condvar", "park"];
const JOINS: [&str; 2] = ["pthreadjoin", "clockjoin"];
const SEMAPHORES: [&str; 3] = ["semwait", "semtimedwait", "semclockwait"];

const COMMAND_MASK: u64 = 0x7f;
const WAIT: u64 = 0;
const LOCK_PI: [u64; 2] = [6, 13];
/// The value that a mutex with waiters has, in glibc and in Rust.
const CONTENDED: u32 = 2;
const TID_MASK: u32 = 0x3fff_ffff;

/// What a call's arguments say of the word that it waits on.
struct Operation {
    command: u64,
    expected: u32,
    has_timeout: bool,
}

impl Operation {
    /// None for `futex_waitv`, which has many words, and `restart_syscall`, which has no arguments.
    fn of(call: &Invocation<'_>) -> Option<Self> {
        let (command, expected, timeout) =
            match (syscall::lookup(call.abi, call.number)?.name, call.args) {
                ("futex" | "futex_time64", [_, command, expected, timeout, ..]) => {
                    (command & COMMAND_MASK, expected, timeout)
                }
                ("futex_wait", [_, expected, _, _, timeout, _]) => (WAIT, expected, timeout),
                _ => return None,
            };
        Some(Self { command, expected: expected as u32, has_timeout: timeout != 0 })
    }
}

pub fn judge(wait: &Wait<'_>) -> Option<Judgement> {
    if wait.call_kind != CallKind::Futex {
        return None;
    }
    let frames = wait.call.stack.iter().flat_map(|stack| stack.frames.iter().take(DEPTH));
    let names = frames.filter_map(|frame| frame.function.as_ref());
    let names: Vec<_> =
        names.map(|name| name.to_string().to_lowercase().replace('_', "")).collect();
    let depth_of =
        |parts: &[&str]| names.iter().position(|name| parts.iter().any(|part| name.contains(part)));
    let has = |parts: &[&str]| depth_of(parts).is_some();
    let operation = Operation::of(&wait.call.invocation);
    let is_pi_lock = operation.as_ref().is_some_and(|it| LOCK_PI.contains(&it.command));
    let looks_like_mutex = matches!(
        operation,
        Some(Operation { command: WAIT, expected: CONTENDED, has_timeout: false })
    );
    let is_waker_at_work = wait
        .why
        .busy_waker()
        .is_some_and(|task| matches!(task.meanwhile, Some(Activity::Computing(_))));
    // Runtimes build both locks and queues on semaphores. It is a lock if its waker was busy.
    let is_held_semaphore = has(&SEMAPHORES) && is_waker_at_work;
    Some(if has(&LOCKS) || has(&LOCKS_THAT_PARK) || is_pi_lock {
        Judgement::Stall(Cause::Lock)
    } else if wait.call.invocation.outcome == Outcome::Returned(-i64::from(libc::ETIMEDOUT)) {
        Judgement::Idle(Idle::Timeout)
    } else if has(&JOINS) {
        Judgement::Idle(Idle::Join)
    } else if has(&CONDITIONS) {
        Judgement::Idle(Idle::Condition)
    } else if is_held_semaphore || looks_like_mutex {
        Judgement::Stall(Cause::Lock)
    } else {
        Judgement::Idle(Idle::Condition)
    })
}

/// The address that a mutex waits on. A lock that parks its waiters has one for each of them instead.
pub fn lock_word(call: &Invocation<'_>) -> Option<u64> {
    let command = Operation::of(call)?.command;
    (command == WAIT || LOCK_PI.contains(&command)).then_some(call.args[0])
}

/// The thread that a stuck call's lock word names: in the word itself for a robust or
/// priority-inheriting mutex, and two words on for any other of glibc's.
pub fn mutex_owner(call: &Call<'_>) -> Option<Tid> {
    let invocation = &call.invocation;
    let address = futex_word(invocation.abi, invocation.number, &invocation.args)?;
    let bytes = invocation.memory.read(Phase::Exit, address, 12)?;
    let &[word, _, owner, ..] = bytes.as_chunks().0 else { return None };
    let (word, owner) = (u32::from_le_bytes(word), u32::from_le_bytes(owner));
    let is_named_in_word = word & TID_MASK == owner;
    (invocation.outcome == Outcome::Pending && (word == CONTENDED || is_named_in_word))
        .then_some(Tid(owner))
}
