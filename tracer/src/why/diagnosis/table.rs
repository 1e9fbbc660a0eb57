//! The causes that a finding can name: how each is known, and what to do about it.
//!
//! `docs/causes.md` is made from this. Where a stack fits several rows, the first counts. The kernel
//! renames and inlines its functions, so a list of them means any one.

use super::runtime_rows;
use crate::why::cause::Cause;

pub struct Row {
    /// As `cause` in JSON.
    pub name: &'static str,
    /// A few words, for a row of a budget or a line.
    pub title: &'static str,
    /// Empty where the details say it all.
    pub sentence: &'static str,
    pub advice: &'static str,
    /// It is a runtime's doing, and not the kernel's.
    pub is_of_runtime: bool,
    /// What those wait for whom such a cause holds up.
    pub awaited: &'static str,
    /// It is a wait for I/O.
    pub is_io: bool,
    /// It says little, so any other cause on the same chain comes first.
    pub is_general: bool,
    /// Its time is a finding of its own, whatever the calls, and is ranked as this kind is.
    pub gathers_as: Option<Cause>,
    /// A stack shows it if it has a function of each list.
    pub stack: &'static [&'static [&'static str]],
    pub state: State,
    /// A stack also shows it if the lock that it is taking was asked for by one of these.
    pub lock_takers: &'static [&'static str],
    /// Or the waker's stack has one of these.
    pub waker: &'static [&'static str],
    #[cfg_attr(not(test), expect(dead_code, reason = "the page of the docs is made from it"))]
    pub docs: Docs,
}

#[cfg_attr(not(test), expect(dead_code, reason = "the page of the docs is made from it"))]
pub struct Docs {
    pub area: &'static str,
    pub evidence: &'static str,
    /// Without it, the cause is lost or is named with less.
    pub tracepoint: Option<&'static str>,
    /// No live test brings it about.
    pub is_only_from_records: bool,
}

/// What the thread must be doing for its stack to count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Asleep,
    Running,
    Either,
}

pub const fn seen(area: &'static str, evidence: &'static str) -> Docs {
    Docs { area, evidence, tracepoint: None, is_only_from_records: false }
}

const fn traced(area: &'static str, tracepoint: &'static str, evidence: &'static str) -> Docs {
    Docs { tracepoint: Some(tracepoint), ..seen(area, evidence) }
}

pub const PLAIN: Row = Row {
    name: "",
    title: "",
    sentence: "",
    advice: "",
    is_of_runtime: false,
    awaited: "",
    is_io: false,
    is_general: false,
    gathers_as: Some(Cause::Blocked),
    stack: &[],
    state: State::Asleep,
    lock_takers: &[],
    waker: &[],
    docs: seen("", ""),
};

macro_rules! table {
    ($($cause:ident { $($field:ident: $value:expr,)* })* ; $($other:ident = $row:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum KnownCause { $($cause,)* $($other,)* }

        impl KnownCause {
            pub const ALL: &[Self] = &[$(Self::$cause,)* $(Self::$other,)*];

            pub fn row(self) -> &'static Row {
                match self {
                    $(Self::$cause => &const { Row { $($field: $value,)* ..PLAIN } },)*
                    $(Self::$other => &runtime_rows::$row,)*
                }
            }
        }
    };
}

impl KnownCause {
    /// A runtime is busy with it, whereas its other causes are waits for another thread.
    pub fn is_work_of_runtime(self) -> bool {
        matches!(self.row().gathers_as, Some(Cause::Pause | Cause::Import))
    }

    /// It is the program's own doing, and no part of ordinary work: a little of it is worth telling.
    pub fn is_avoidable(self) -> bool {
        use KnownCause::*;
        matches!(
            self,
            AddressSpaceLock | InodeLock | Fork | CgroupReclaim | CgroupThrottling | Compaction
        )
    }
}

table! {
    Interrupts {
        name: "interrupts",
        title: "interrupted",
        sentence: "Its CPU was busy with soft interrupts, such as those of network traffic.",
        advice: "See their source in /proc/softirqs, and move them or the process to other CPUs.",
        gathers_as: Some(Cause::Computing),
        stack: &[&["handle_softirqs", "__do_softirq"], &["irq_exit_rcu", "__irq_exit_rcu", "irq_exit"]],
        state: State::Running,
        docs: seen("CPU", "Ticks find a soft interrupt on top of the thread, or `ksoftirqd` runs instead of it"),
    }
    Stolen {
        name: "stolen_time",
        title: "stolen by the hypervisor",
        sentence: "The hypervisor had taken its virtual CPU away: that is steal time.",
        advice: "Move to a host that is less busy, or to a machine type with dedicated CPUs.",
        gathers_as: Some(Cause::Computing),
        docs: Docs {
            is_only_from_records: true,
            ..seen("CPU", "The CPU's count of stolen time rises during a long span")
        },
    }
    CpuQuota {
        name: "cpu_quota",
        title: "throttled",
        sentence: "The kernel stops all of a cgroup's threads once they have used up its quota.",
        advice: "Raise or remove the cgroup's CPU limit, or run fewer threads at once in it.",
        gathers_as: None,
        docs: seen("CPU", "The thread's run queue is throttled. The cgroup and its quota are read from its files."),
    }
    Frozen {
        name: "frozen_file_system",
        title: "waiting for a frozen file system",
        sentence: "The file system was frozen, as for a snapshot, so no write could begin.",
        advice: "Find the backup or snapshot that froze it. `fsfreeze --unfreeze MOUNT` thaws it.",
        stack: &[
            &["percpu_rwsem_wait", "__percpu_down_read"],
            &[
                "sb_start_write", "mnt_want_write", "mnt_want_write_file", "vfs_write", "vfs_writev",
                "vfs_fallocate", "do_sys_ftruncate", "do_ftruncate", "do_splice", "do_sendfile",
                "vfs_copy_file_range", "aio_write", "io_write", "do_page_mkwrite",
            ],
        ],
        docs: seen("Disk", "The stack waits for the right to begin a write"),
    }
    DescriptorTable {
        name: "descriptor_table",
        title: "growing its descriptor table",
        sentence: "Its descriptor table had to grow, which in a process with threads waits for an RCU \
                   grace period.",
        advice: "Grow the table before the first thread starts: dup2 to a high number, and close that.",
        stack: &[&["expand_fdtable", "expand_files"]],
        docs: seen("The rest", "The stack"),
    }
    CgroupReclaim {
        name: "cgroup_reclaim",
        title: "reclaiming its cgroup's memory",
        sentence: "Its cgroup was at its memory limit, so it had to reclaim pages before it got any.",
        advice: "Raise the cgroup's memory limit, or use less: the page cache counts too.",
        stack: &[&["try_to_free_mem_cgroup_pages"]],
        state: State::Either,
        docs: seen("Memory", "The stack. The cgroup and its limit are read from its files."),
    }
    CgroupThrottling {
        name: "memory_high",
        title: "throttled at memory.high",
        sentence: "Its cgroup was over memory.high, and the kernel throttled it for each new page.",
        advice: "Raise the cgroup's memory.high, give it swap, or use less memory.",
        stack: &[&["__mem_cgroup_handle_over_high", "mem_cgroup_handle_over_high"]],
        docs: seen("Memory", "The stack. The cgroup and its limit are read from its files."),
    }
    Compaction {
        name: "compaction",
        title: "compacting memory",
        sentence: "It was doing memory compaction: moving pages to make a large block free, as for a \
                   huge page.",
        advice: "Set /sys/kernel/mm/transparent_hugepage/defrag to defer, or do without huge pages.",
        stack: &[&["compact_zone", "try_to_compact_pages"]],
        state: State::Either,
        docs: seen("Memory", "The stack"),
    }
    Reclaim {
        name: "direct_reclaim",
        title: "reclaiming memory",
        sentence: "The machine was short of free memory, so it had to reclaim pages before it got any.",
        advice: "Free or add memory. A higher vm.watermark_scale_factor makes kswapd start sooner.",
        stack: &[&["try_to_free_pages"]],
        state: State::Either,
        docs: Docs { is_only_from_records: true, ..seen("Memory", "The stack") },
    }
    DirtyPages {
        name: "dirty_throttling",
        title: "throttled for dirty pages",
        sentence: "It was throttled for dirty pages: it wrote faster than they could be written \
                   back.",
        advice: "Write less or more evenly, or to a faster device. vm.dirty_bytes sets how much may wait.",
        is_io: true,
        gathers_as: Some(Cause::Disk),
        stack: &[&["balance_dirty_pages"]],
        docs: seen("Disk", "The stack"),
    }
    Fuse {
        name: "fuse",
        title: "waiting for a FUSE daemon",
        sentence: "The file is on a FUSE file system, whose daemon had yet to answer.",
        advice: "Look at the daemon and what it waits for, or keep busy files off this mount.",
        gathers_as: None,
        stack: &[&["request_wait_answer", "fuse_simple_request", "__fuse_simple_request", "fuse_get_req"]],
        waker: &["fuse_dev_do_write"],
        docs: seen("Disk", "The stack, or the waker's. The daemon is followed as a peer."),
    }
    AddressSpaceLock {
        name: "address_space_lock",
        title: "waiting for its address space's lock",
        sentence: "It waited for the lock on its process's address space (mmap_lock), which mapping, \
                   unmapping and fork take.",
        advice: "Map and unmap less often or in smaller parts, and avoid fork in a large process.",
        lock_takers: &[
            "vm_mmap_pgoff", "__vm_munmap", "do_mprotect_pkey", "lock_mm_and_find_vma",
            "do_user_addr_fault", "do_madvise", "madvise_lock", "__do_sys_brk", "__vma_start_write",
            "__vma_enter_locked", "__vma_start_exclude_readers",
        ],
        docs: traced("Memory", "contention_begin", "The lock's address, or the stack. The holder is the lock's owner, or else the waker."),
    }
    InodeLock {
        name: "inode_lock",
        title: "waiting for an inode's lock",
        sentence: "It waited for an inode's lock, which writes to one file take in turn, as do changes \
                   to one directory.",
        advice: "Give each writer a file of its own, and spread a busy directory over several.",
        lock_takers: &[
            "path_openat", "open_last_lookups", "lookup_slow", "walk_component", "iterate_dir",
            "do_unlinkat", "filename_create", "start_dirop", "__start_dirop", "lock_rename",
            "do_truncate", "ext4_buffered_write_iter", "ext4_file_write_iter", "xfs_ilock",
            "btrfs_inode_lock", "shmem_file_write_iter", "ovl_write_iter",
        ],
        docs: traced("Disk", "contention_begin", "The lock's address, which names the file or directory, or the stack. The holder is the lock's owner, or else the waker."),
    }
    Journal {
        name: "journal_commit",
        title: "waiting for a journal commit",
        sentence: "It waited for the file system's journal to commit, with all that others had put in it.",
        advice: "Sync less often, use fdatasync on a preallocated file, or move other writers away.",
        is_io: true,
        gathers_as: None,
        stack: &[&[
            "jbd2_log_wait_commit", "wait_transaction_locked", "__jbd2_log_wait_for_space",
            "ext4_fc_commit", "xlog_wait_on_iclog", "xlog_cil_force_seq", "xlog_grant_head_wait",
            "xfs_log_force_seq", "btrfs_commit_transaction", "btrfs_sync_log", "wait_current_trans",
        ]],
        docs: seen("Disk", "The stack, on ext4, XFS and Btrfs. Only ext4 has been tried."),
    }
    Swap {
        name: "swap",
        title: "swapping in",
        sentence: "Its pages had been swapped out, and it had to read them back from swap.",
        advice: "Give it more memory, or keep it out of swap with memory.swap.max or mlock.",
        is_io: true,
        gathers_as: Some(Cause::Disk),
        stack: &[&["do_swap_page", "shmem_swapin_folio"]],
        state: State::Either,
        docs: seen("Memory", "The stack, or major faults on pages of no file"),
    }
    MajorFaults {
        name: "major_faults",
        title: "in major page faults",
        sentence: "Major page faults had to read the pages of a mapped file, which were not in memory.",
        advice: "Leave the page cache room for the file, or load it ahead with MAP_POPULATE or madvise.",
        is_io: true,
        gathers_as: Some(Cause::Disk),
        stack: &[&["filemap_fault"]],
        docs: seen("Memory", "The stack, or perf's event `major-faults`, which gives the file. A real-time kernel gives only the name of the file last read."),
    }
    Fork {
        name: "fork_page_tables",
        title: "copying page tables",
        sentence: "The fork was copying the process's page tables, which grow with its memory.",
        advice: "Start programs with posix_spawn or from a small helper, and fork less often.",
        gathers_as: None,
        stack: &[&["copy_page_range"]],
        state: State::Running,
        docs: seen("Memory", "Ticks find it there"),
    }
    GracePeriod {
        name: "rcu_grace_period",
        title: "waiting for an RCU grace period",
        sentence: "The call waited for an RCU grace period: until every CPU had moved on.",
        advice: "Make this call less often, or off the critical path. rcupdate.rcu_expedited=1 shortens it.",
        gathers_as: None,
        stack: &[&[
            "synchronize_rcu", "synchronize_rcu_normal", "synchronize_rcu_expedited", "__wait_rcu_gp",
            "__synchronize_srcu", "rcu_barrier",
        ]],
        docs: seen("The rest", "The stack"),
    }
    Device {
        name: "disk_io",
        title: "in disk wait",
        sentence: "",
        advice: "Do less I/O or do it in the background, move other writers away, or use a faster device.",
        is_io: true,
        is_general: true,
        gathers_as: None,
        docs: traced("Disk", "block_bio_queue", "A wait for I/O, on the disk that the thread sent a request to or that holds its file"),
    }
    Nagle {
        name: "nagle",
        title: "held by Nagle's algorithm",
        sentence: "Nagle's algorithm held a small write until the one before was acknowledged, and a \
                   receiver delays its ACK by 40ms or more.",
        advice: "Set TCP_NODELAY on the writer's socket, or send each message in one write.",
        gathers_as: Some(Cause::Network),
        docs: seen("TCP", "At the writer, data stays in the socket behind a small segment. At the reader, from Linux 6.3 on, data goes on just as a delayed ACK has left, twice and in most waits of that length."),
    }
    Retransmission {
        name: "retransmission",
        title: "waiting for a retransmission",
        sentence: "Packets were lost, and TCP waited for a timeout before each retransmission.",
        advice: "Find the link, queue or firewall that drops them: see `nstat`, `ip -s link` and `tc -s qdisc`.",
        gathers_as: Some(Cause::Network),
        docs: traced("TCP", "tcp_retransmit_skb", "A traced socket that is still open retransmits after a silence"),
    }
    SynLost {
        name: "syn_lost",
        title: "waiting to retransmit a SYN",
        sentence: "The connection's SYN was lost or got no answer, and had to be retransmitted.",
        advice: "Look for a firewall or a full conntrack table that drops it, and at the server's accept queue.",
        gathers_as: Some(Cause::Connect),
        docs: traced("TCP", "tcp_retransmit_skb", "The SYN is retransmitted, and no listener of this machine has overflowed for it"),
    }
    AcceptQueue {
        name: "accept_queue_full",
        title: "waiting for room in an accept queue",
        sentence: "The listener's accept queue was full, so new connections had to wait or try again.",
        advice: "Accept connections sooner, or raise the backlog of listen() and net.core.somaxconn.",
        gathers_as: Some(Cause::Connect),
        stack: &[&["unix_wait_for_peer"], &["unix_stream_connect"]],
        docs: seen("TCP", "The namespace's `ListenOverflows` rises with the listener's own drops. For a unix socket, the client's stack."),
    }
    ZeroWindow {
        name: "zero_window",
        title: "waiting for the receiver's window",
        sentence: "The receiver had no room (a zero window): it reads too slowly, or its buffer is small.",
        advice: "Find out why the receiver does not read. A larger SO_RCVBUF there helps only with bursts.",
        gathers_as: None,
        docs: seen("TCP", "A wait to send, on a socket whose window is closed or has limited it for a quarter of the time; or a connection that sock_diag lists with a zero window"),
    }
    RoundTrip {
        name: "network_round_trip",
        title: "on the network",
        sentence: "That is the network's round-trip time, and not the server's.",
        advice: "Make fewer round trips, by batching and keeping connections open, or move the two closer.",
        gathers_as: None,
        docs: seen("TCP", "The socket's round-trip time is two thirds of the request's or more"),
    }
    NewConnection {
        name: "new_connection",
        title: "opening a connection",
        sentence: "That was a part of opening a new connection.",
        advice: "Keep connections open and use them again, as with a pool.",
        is_general: true,
        gathers_as: Some(Cause::Reply),
        docs: seen(
            "TCP",
            "The request is a login of PostgreSQL, MySQL or Redis, or the start of TLS, and is answered \
             within ten thresholds",
        ),
    }
    BlockedConnection {
        name: "blocked_connection",
        title: "behind a blocking command",
        sentence: "Redis answers nothing else on a connection while a command of it is waiting.",
        advice: "Give the commands that block a connection of their own.",
        gathers_as: Some(Cause::Reply),
        docs: seen("The rest", "The request was sent while a `BLPOP` or its like had no answer"),
    }
    ConnectionPool {
        name: "connection_pool",
        title: "waiting for a connection",
        sentence: "All the connections that its process keeps to that server were in use.",
        advice: "Allow more connections, or make the requests on them quicker.",
        docs: seen(
            "The rest",
            "An event loop sends a request long after it read the one that it serves, and just as a like \
             one on the same connection has its reply, or a long transaction there has ended. That is so \
             for a third of the slow ones' time.",
        ),
    }
    RingBatch {
        name: "ring_batch",
        title: "waiting for a batch of completions",
        sentence: "Completions are not handled until the batch is full or the timeout has run out.",
        advice: "Wait for one completion at a time, or shorten the timeout.",
        gathers_as: Some(Cause::Sleep),
        docs: seen("The rest", "A timer ends an `io_uring_enter` that asked for several completions"),
    }
    AwaitedClose {
        name: "awaited_close",
        title: "waiting for the server to close",
        sentence: "Nothing more came: the wait ended only as the server closed the connection.",
        advice: "Stop reading at the reply's own length, or ask the server to close after it.",
        gathers_as: Some(Cause::Reply),
        docs: seen("TCP", "A client that has had its reply waits on the socket, and gets only its end"),
    }
    StoppedServer {
        name: "stopped_server",
        title: "waiting for a stopped server",
        sentence: "That server had been stopped by a signal or a debugger.",
        advice: "Let it go on with `kill -CONT`, or detach the debugger, and find out who stopped it.",
        gathers_as: None,
        docs: seen("The rest", "Its state in `/proc`, as the request becomes slow"),
    }
    RemoteServer {
        name: "remote_server",
        title: "waiting for a remote server",
        sentence: "The round trip is a small part of that. The rest went at the server, unless its reply \
                   was lost on the way.",
        advice: "Look at that server: run tracer --why there.",
        is_general: true,
        gathers_as: None,
        docs: seen("TCP", "The reply to a small request begins long after one round trip, and the server is not traced"),
    }
    DnsLost {
        name: "dns_timeout",
        title: "waiting for a lost DNS query",
        sentence: "A DNS query was lost or went unanswered, and the resolver waited for its timeout.",
        advice: "Check that server and the way to it, or keep answers in a local cache.",
        gathers_as: Some(Cause::Reply),
        docs: seen("DNS", "The query is sent again, its socket is closed with no answer, or a wait on that runs out. Or it stays \
            open, and a request that began with it goes on or a later query is answered"),
    }
    DnsSearch {
        name: "dns_search_list",
        title: "trying DNS's search list",
        sentence: "The DNS search list made several queries of one lookup.",
        advice: "End the name with a dot, or lower ndots and shorten `search` in resolv.conf.",
        gathers_as: Some(Cause::Reply),
        docs: seen("DNS", "A name is not found, and at once one is asked for that begins alike"),
    }
    DnsSlow {
        name: "dns_slow",
        title: "waiting for DNS",
        sentence: "The DNS server was slow to answer.",
        advice: "Look at that server, or keep answers in a local cache.",
        is_general: true,
        gathers_as: None,
        docs: seen("DNS", "A query's answer comes late"),
    }
    FailingCalls {
        name: "failing_calls",
        title: "in a loop of failing calls",
        sentence: "",
        advice: "Remove the reason for that error, or stop repeating the call. For close, use close_range.",
        gathers_as: None,
        docs: seen("The rest", "Of 1,000 short calls of one name or more, nine in ten fail"),
    }
    SmallTransfers {
        name: "small_transfers",
        title: "in a loop of small reads or writes",
        sentence: "",
        advice: "Read and write through a buffer. A shell's `read` takes a pipe byte by byte: give it a file, or use awk.",
        gathers_as: None,
        docs: seen("The rest", "Of 1,000 short reads or writes of files and pipes or more, none that was sampled moved over 256 bytes"),
    }
    RepeatedCalls {
        name: "repeated_calls",
        title: "in a loop of identical calls",
        sentence: "It looks the same file up again and again.",
        advice: "Keep the answer, or watch the file with inotify. For /etc/localtime, set TZ=:/etc/localtime.",
        gathers_as: None,
        docs: seen("The rest", "Of 1,000 short calls such as `stat` or more, all that were sampled are on one file"),
    }
    ;
    Collection = COLLECTION,
    StopTheWorld = STOP_THE_WORLD,
    Gil = GIL,
    JavaMonitor = JAVA_MONITOR,
    JavaLock = JAVA_LOCK,
    GoMutex = GO_MUTEX,
    GoChannel = GO_CHANNEL,
    GoWaitGroup = GO_WAIT_GROUP,
    GoSleep = GO_SLEEP,
    LibuvPool = LIBUV_POOL,
    Import = IMPORT,
}
