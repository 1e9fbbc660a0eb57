//! What user space tells the programs before they run.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::overlap::Pointers;
use crate::plan::{MAX_STEPS, Step};
use crate::uring::OPCODES;

/// The sizes of the stack copies, one for each stack stream. A sample takes its stream's whole size
/// in the ring, so the programs pick the smallest that holds the thread's stack.
pub const STACK_SIZES: [u32; 7] =
    [1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 63 << 10];

/// The programs see these as constants, so the verifier removes the code that they turn off.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Settings {
    /// Only calls that took at least this long are shown.
    pub slow_ns: u64,
    /// A call that took at least this long gets a stack; 0 for none.
    pub stack_slow_ns: u64,
    /// Every so many calls get a stack; 0 for none.
    pub stack_every: u64,
    /// Bit `n - 1` shows signal `n`.
    pub signals: u64,
    /// The [`status`] bits of the calls that are shown.
    pub statuses: u32,
    pub switches: u32,
    /// A batch is sent once it has this many bytes.
    pub batch_bytes: u32,
    /// How many of the [`STACK_SIZES`] have a stream.
    pub stack_streams: u32,
    /// How much of a stack the largest of those is sure to hold, and how much more may be sent in parts.
    pub stack_sample_bytes: u32,
    pub stack_part_bytes: u32,
    /// How many of a thread's earlier calls are kept, to be sent before one that is shown.
    pub context_calls: u64,
    /// The length of the kernel's tick, in which TCP keeps time.
    pub tick_ns: u64,
    /// A thread in short spans is sampled once in this long that a CPU is busy.
    pub sample_ns: u64,
    /// How much of a request is copied.
    pub head_bytes: u32,
    /// So many of the profiler's ticks make `sample_ns`.
    pub ticks_per_sample: u32,
    /// The ids of the tracer's user.
    pub user: u32,
    pub group: u32,
}

impl Settings {
    /// New threads and processes are traced too.
    pub const FOLLOW: u32 = 1 << 0;
    /// A call that failed gets a stack.
    pub const STACK_ON_FAILURE: u32 = 1 << 1;
    /// Calls carry the address of their instruction.
    pub const INSTRUCTIONS: u32 = 1 << 2;
    /// Some plan describes descriptors.
    pub const DESCRIPTORS: u32 = 1 << 3;
    /// Eventfds, signalfds and pidfds are described with their state.
    pub const OBJECTS: u32 = 1 << 26;
    /// The ids of processes in calls and signals are looked up.
    pub const IDENTITIES: u32 = 1 << 27;
    /// A thread is traced only until it executes a program, the command's own aside.
    pub const UNTIL_EXEC: u32 = 1 << 28;
    /// Nothing is told of a task that the user could not `ptrace`.
    pub const CONFINED: u32 = 1 << 24;
    /// Nor of the user's other tasks, which Yama protects.
    pub const ONLY_TARGETS: u32 = 1 << 25;
    /// Spans of at least `slow_ns` are explained, and shorter ones are added up.
    pub const WHY: u32 = 1 << 8;
    /// The sockets' turns, the short waits and the commands' arguments are sent too.
    pub const WORK: u32 = 1 << 11;
    /// Calls that are selected are added up, and not sent.
    pub const COUNT: u32 = 1 << 9;
    /// They are added up by their duration too.
    pub const HISTOGRAM: u32 = 1 << 10;
    /// Every thread is a target, or with the second switch every thread under a cgroup.
    pub const WIDE: u32 = 1 << 16;
    pub const CGROUP: u32 = 1 << 17;
    /// The samples of some other event have stacks.
    pub const SAMPLED_STACKS: u32 = 1 << 18;
    /// Of the calls that fail, only those with an error of [`Tables::errnos`] are shown.
    pub const ERRNOS: u32 = 1 << 4;
}

pub const MAX_ERRNO: u16 = 4095;
/// The results of a call that has failed.
pub const FAILURES: core::ops::Range<i64> = -(MAX_ERRNO as i64)..0;

/// How a call ended.
pub mod status {
    pub const SUCCESSFUL: u32 = 1 << 0;
    pub const FAILED: u32 = 1 << 1;
    /// It does not return.
    pub const UNFINISHED: u32 = 1 << 2;
}

/// What to do for one syscall number.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Rule {
    /// The first steps of the plans.
    pub entry_plan: u16,
    pub exit_plan: u16,
    /// In place of the entry plan, to copy the inputs too. 0 if the call has none that could change.
    pub input_plan: u16,
    /// A bit for each argument that may lead to such an input.
    pub inputs: u8,
    /// One of [`polling`].
    pub polling: u8,
    /// One more than the index of its [`Overlap`], or 0.
    pub overlap: u16,
    pub flags: u16,
    pub arg_count: u8,
    /// One of [`closes`].
    pub closes: u8,
    /// One more than the index of an argument that is a descriptor, or 0.
    pub descriptors: [u8; 2],
}

/// The part that a call can have in a loop that waits for something, beside a sleep.
pub mod polling {
    pub const NONE: u8 = 0;
    /// It looks at a path or a process.
    pub const CHECK: u8 = 1;
    /// A shell sleeps in a child.
    pub const AWAITS_CHILD: u8 = 2;
}

/// The descriptors that a call takes from their files.
pub mod closes {
    pub const NONE: u8 = 0;
    pub const FIRST_ARGUMENT: u8 = 1;
    pub const SECOND_ARGUMENT: u8 = 2;
    /// From the first argument to the second, unless the third has flags.
    pub const RANGE: u8 = 3;
}

impl Rule {
    pub const SELECTED: u16 = 1 << 0;
    /// The call gets a stack whenever it is shown.
    pub const STACK: u16 = 1 << 1;
    pub const EXEC: u16 = 1 << 2;
    pub const NEVER_RETURNS: u16 = 1 << 3;
    /// The first argument is a descriptor that the call reads, writes or closes.
    pub const RECEIVES: u16 = 1 << 4;
    pub const SENDS: u16 = 1 << 5;
    pub const CLOSES: u16 = 1 << 6;
    /// What it moves is in the iovecs of its second argument, or of the message there.
    pub const IOVECS: u16 = 1 << 7;
    pub const MESSAGE: u16 = 1 << 8;
    /// The first argument is an epoll set, which the call waits on.
    pub const EPOLLS: u16 = 1 << 9;
    /// The call only lets time pass.
    pub const SLEEPS: u16 = 1 << 10;
    /// It does if it has no descriptors, which its first argument counts, or its second.
    pub const SELECTS: u16 = 1 << 11;
    pub const POLLS: u16 = 1 << 13;
    /// A failure may mean "not now".
    pub const RETRIED: u16 = 1 << 12;
    pub const CONNECTS: u16 = 1 << 14;
    /// It receives several messages, and its result is their number.
    pub const MESSAGES: u16 = Self::MESSAGE | Self::FILE;
    /// Without `MESSAGE`: it sends from a file, as many bytes as its fourth argument says.
    pub const FILE: u16 = 1 << 15;
    /// It receives from its first argument and sends to its third, up to as many bytes as its fifth says.
    pub const SPLICES: u16 = Self::RECEIVES | Self::SENDS | Self::FILE;
}

/// For a call whose outputs can land on its inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Overlap {
    pub pointers: Pointers,
    /// The plan for its entry if they may.
    pub entry_plan: u16,
}

pub const MAX_OVERLAPS: usize = 256;

/// The last of each convention's rules stands for all higher numbers.
pub const RULES_PER_ABI: usize = 1024;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Clone, Copy)]
#[repr(C)]
pub struct Tables {
    /// For the machine's own convention, then for its 32-bit one.
    pub rules: [[Rule; RULES_PER_ABI]; 2],
    pub operations: [Rule; OPCODES],
    pub overlaps: [Overlap; MAX_OVERLAPS],
    pub steps: [Step; MAX_STEPS],
    /// Not 0 for each that is wanted.
    pub errnos: [u8; MAX_ERRNO as usize + 1],
}
