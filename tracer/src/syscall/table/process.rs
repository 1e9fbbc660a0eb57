//! Creating, replacing, ending and waiting for processes.

use linux_raw_sys::general::*;

use super::files::AT_FLAGS;
use super::time::TIMEVAL;
use crate::syscall::vocabulary::*;

const EXEC_PATH: Type = early(&C_PATH);
const ARGV: Type = early(&terminated(&early(&C_STRING)));
const ENVP: Type = early(&counted(&early(&C_STRING), "vars"));

pub const CLONE_FLAGS: &Flags = flags!("CLONE_???":
    CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND, CLONE_PIDFD, CLONE_PTRACE, CLONE_VFORK, CLONE_PARENT,
    CLONE_THREAD, CLONE_NEWNS, CLONE_SYSVSEM, CLONE_SETTLS, CLONE_PARENT_SETTID, CLONE_CHILD_CLEARTID,
    CLONE_DETACHED, CLONE_UNTRACED, CLONE_CHILD_SETTID, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
    CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET, CLONE_IO,
);
const SETS_PIDFD: Condition = of("flags").has(CLONE_PIDFD);
const SETS_PARENT_TID: Condition = of("flags").has(CLONE_PARENT_SETTID);
const SETS_CHILD_TID: Condition = of("flags").has(CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID);
const SETS_TLS: Condition = of("flags").has(CLONE_SETTLS);

const FLAGS_AND_SIGNAL: Type =
    ULONG.flags(flags!("CLONE_???": { Part::All(CLONE_FLAGS) }, { Part::Signal(CSIGNAL) })).named();
const PARENT_TID: Type = switch(
    of("flags").masked(CLONE_PIDFD | CLONE_PARENT_SETTID),
    cases! { 0 => NOTHING, CLONE_PIDFD => output(&FD) },
    &output(&PID),
)
.named();
const CHILD_TID: Type = ADDRESS.named().late().when(&SETS_CHILD_TID);
const TLS: Type = ADDRESS.named().late().when(&SETS_TLS);

/// x86-64 alone has `child_tidptr` before `tls`.
macro_rules! clone_registers {
    ($($name:ident: $ty:expr),*) => {
        group! {
            flags: FLAGS_AND_SIGNAL, child_stack: ADDRESS.named(), parent_tid: PARENT_TID, $($name: $ty),*;
            shown child_stack, flags, parent_tid, tls, child_tidptr
        }
    };
}
const TLS_FIRST: Type = clone_registers!(tls: TLS, child_tidptr: CHILD_TID);

const CLONE_ARGS: Type = structure! {
    flags: U64.flags(flags!("CLONE_???": { Part::All(CLONE_FLAGS) }, CLONE_NEWTIME, CLONE_CLEAR_SIGHAND, CLONE_INTO_CGROUP)),
    pidfd: U64.address().when(&SETS_PIDFD),
    child_tid: U64.address().when(&SETS_CHILD_TID),
    parent_tid: U64.address().when(&SETS_PARENT_TID),
    exit_signal: U64.meaning(Meaning::Signal),
    stack: U64.address(),
    stack_size: U64.hex(),
    tls: U64.address().when(&SETS_TLS),
    set_tid: input(&array(&PID, of("set_tid_size"))).wide().when(&of("set_tid_size").at_least(1)),
    set_tid_size: U64.when(&of("set_tid_size").at_least(1)),
    cgroup: U64.when(&of("flags").shifted_right(32).has((CLONE_INTO_CGROUP >> 32) as u32)),
};
const CLONE_RESULTS: Type = structure! {
    flags: U64,
    pidfd: output(&FD).wide().when(&SETS_PIDFD),
    child_tid: U64,
    parent_tid: output(&PID).wide().when(&SETS_PARENT_TID);
    shown pidfd, parent_tid
};

const WAIT_OPTIONS: Type = UINT.flags(flags!("W???":
    WNOHANG, WEXITED, WSTOPPED, WCONTINUED, WNOWAIT, __WCLONE, __WALL, __WNOTHREAD,
));

pub const RUSAGE: Type = structure! {
    ru_utime: TIMEVAL, ru_stime: TIMEVAL, ru_maxrss: ULONG.verbose(), ru_ixrss: ULONG.verbose(),
    ru_idrss: ULONG.verbose(), ru_isrss: ULONG.verbose(), ru_minflt: ULONG.verbose(),
    ru_majflt: ULONG.verbose(), ru_nswap: ULONG.verbose(), ru_inblock: ULONG.verbose(),
    ru_oublock: ULONG.verbose(), ru_msgsnd: ULONG.verbose(), ru_msgrcv: ULONG.verbose(),
    ru_nsignals: ULONG.verbose(), ru_nvcsw: ULONG.verbose(), ru_nivcsw: ULONG.verbose(),
};

/// `{WIFEXITED(s) && WEXITSTATUS(s) == 0}`
fn wait_status(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    let status = read_integer(bytes, 4).unwrap_or(0);
    let (low, high, event) = (status & 0x7f, status >> 8 & 0xff, status >> 16);
    let (key, test, detail) = match low {
        0 => ("exited", "{WIFEXITED(s) && WEXITSTATUS(s) == ", Some((&INT, high))),
        0x7f if high == 0xff => ("continued", "{WIFCONTINUED(s)", None),
        0x7f => ("stopped", "{WIFSTOPPED(s) && WSTOPSIG(s) == ", Some((&SIGNAL, high))),
        _ => ("killed", "{WIFSIGNALED(s) && WTERMSIG(s) == ", Some((&SIGNAL, low))),
    };
    let dumped_core = key == "killed" && status & 0x80 != 0;
    if decoder.out().is_structured() {
        let (ty, number) = detail.unwrap_or((&SIGNAL, SIGCONT.into()));
        decoder.out().open(Group::Structure);
        decoder.show_field("status", &INT, status);
        decoder.show_field(key, ty, number);
        return decoder.out().close();
    }
    decoder.out().open(Group::Phrase);
    decoder.out().symbol(test);
    if let Some((ty, number)) = detail {
        decoder.show_number(ty, number);
    }
    decoder.out().symbol(if dumped_core { " && WCOREDUMP(s)}" } else { "}" });
    if event != 0 {
        decoder.out().symbol("|");
        decoder.out().number(event << 16, Notation::Hex);
    }
    decoder.out().close();
}

pub const ROWS: &[Syscall] = syscalls! {
    [FILE PROCESS EXEC] execve(pathname: EXEC_PATH, argv: ARGV, envp: ENVP);
    [DESC FILE PROCESS EXEC] execveat(dirfd: DIRFD, pathname: EXEC_PATH, argv: ARGV, envp: ENVP, flags: AT_FLAGS);
    [PROCESS NEVER_RETURNS] exit(status: INT);
    [PROCESS NEVER_RETURNS] exit_group(status: INT);
    [PROCESS] clone(args: per_abi(&clone_registers!(child_tidptr: CHILD_TID, tls: TLS), &TLS_FIRST, &TLS_FIRST));
    [PROCESS] clone3(cl_args: input(&sized(&CLONE_ARGS, of("size"))).then(&CLONE_RESULTS), size: ULONG);
    [PROCESS] wait4(
        pid: PID,
        wstatus: output(&custom(&INT, wait_status)).filled_if(&POSITIVE),
        options: WAIT_OPTIONS,
        rusage: output(&RUSAGE).filled_if(&POSITIVE),
    );
    [PURE] getpid();
    [PURE] getppid();
};
