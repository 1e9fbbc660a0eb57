//! The fields of kernel structures that the programs read.
//!
//! Rust has no CO-RE relocations, so user space looks each field up in the running kernel's BTF and
//! hands the programs an array of offsets.

/// The offset of a field that this kernel does not have.
pub const ABSENT: u32 = u32::MAX;

/// Where to look for a field.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub structure: &'static str,
    /// Member names joined by dots. The empty path stands for the structure's size. A path that
    /// ends in a colon is of a bit field, whose offset is in bits. Of several paths that are
    /// joined by `|`, the first that the kernel has counts.
    pub path: &'static str,
    /// The programs can do without it.
    pub optional: bool,
}

macro_rules! fields {
    ($($name:ident = $structure:literal $path:tt $($optional:ident)?,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Field { $($name,)* }

        /// In the order of [`Field`].
        pub const PLACES: &[Place] = &[$(Place {
            structure: $structure,
            path: $path,
            optional: !stringify!($($optional)?).is_empty(),
        },)*];
    };
}

pub type Offsets = [u32; PLACES.len()];

const THREAD_POINTER: &str =
    if cfg!(target_arch = "aarch64") { "thread.uw.tp_value" } else { "thread.fsbase" };

fields! {
    // Only x86 has it.
    TaskStatus = "task_struct" "thread_info.status" optional,
    TaskFlags = "task_struct" "flags",
    TaskPending = "task_struct" "pending.signal",
    TaskPid = "task_struct" "thread_pid",
    TaskLeader = "task_struct" "group_leader",
    TaskComm = "task_struct" "comm",
    TaskExitCode = "task_struct" "exit_code",
    TaskSignal = "task_struct" "signal",
    TaskMemory = "task_struct" "mm",
    TaskFiles = "task_struct" "files",
    TaskFs = "task_struct" "fs",
    TaskThreadPointer = "task_struct" THREAD_POINTER,
    TaskGlobalId = "task_struct" "pid",
    TaskGlobalProcess = "task_struct" "tgid",
    TaskState = "task_struct" "__state",
    // Where a kernel has both, as RHEL 9.3 does, the second is always 0.
    TaskCpu = "task_struct" "cpu|thread_info.cpu",
    TaskRunTime = "task_struct" "se.sum_exec_runtime",
    TaskRunDelay = "task_struct" "sched_info.run_delay" optional,
    TaskVoluntarySwitches = "task_struct" "nvcsw",
    TaskForcedSwitches = "task_struct" "nivcsw",
    TaskOnCpu = "task_struct" "on_cpu",
    TaskStack = "task_struct" "stack",
    TaskWaitsForIo = "task_struct" "in_iowait:",
    TaskRunQueue = "task_struct" "se.cfs_rq" optional,
    RunQueueThrottles = "cfs_rq" "throttle_count" optional,
    TaskInExec = "task_struct" "in_execve:",
    TaskCredentials = "task_struct" "real_cred",
    TaskExecState = "task_struct" "exec_state" optional,
    ExecStateDumpable = "task_exec_state" "dumpable" optional,
    MemoryFlags = "mm_struct" "flags",
    RealUser = "cred" "uid",
    EffectiveUser = "cred" "euid",
    SavedUser = "cred" "suid",
    RealGroup = "cred" "gid",
    EffectiveGroup = "cred" "egid",
    SavedGroup = "cred" "sgid",
    PermittedCapabilities = "cred" "cap_permitted",
    CredentialsNamespace = "cred" "user_ns",
    UserNamespaceLevel = "user_namespace" "level",
    UserNamespaceOwner = "user_namespace" "owner",
    UserNamespaceParent = "user_namespace" "parent",
    TaskNamespaces = "task_struct" "nsproxy",
    NamespacesTime = "nsproxy" "time_ns" optional,
    TimeOffsetSeconds = "time_namespace" "offsets.monotonic.tv_sec" optional,
    TimeOffsetNanoseconds = "time_namespace" "offsets.monotonic.tv_nsec" optional,
    PidLevel = "pid" "level",
    PidNumbers = "pid" "numbers",
    UpidSize = "upid" "",
    UpidNumber = "upid" "nr",
    UpidNamespace = "upid" "ns",
    SignalFlags = "signal_struct" "flags",
    SignalLive = "signal_struct" "live",
    SignalExitCode = "signal_struct" "group_exit_code",
    SignalExecTask = "signal_struct" "group_exec_task|group_exit_task",
    MemoryStackStart = "mm_struct" "start_stack",
    MemoryArgStart = "mm_struct" "arg_start",
    MemoryArgEnd = "mm_struct" "arg_end",
    MemoryEnvEnd = "mm_struct" "env_end",
    BinprmFilename = "linux_binprm" "filename",
    BinprmInterpreter = "linux_binprm" "interp",
    FilesUsers = "files_struct" "count",
    FilesTable = "files_struct" "fdt",
    TableSize = "fdtable" "max_fds",
    TableFiles = "fdtable" "fd",
    FsRoot = "fs_struct" "root",
    FsWorkingDirectory = "fs_struct" "pwd",
    FilePath = "file" "f_path",
    FilePrivate = "file" "private_data",
    // The second took the place of the first in Linux 6.13, and counts from 0.
    FileUsers = "file" "f_count" optional,
    FileFurtherUsers = "file" "f_ref.refcnt" optional,
    FileInode = "file" "f_inode",
    PathMount = "path" "mnt",
    PathDentry = "path" "dentry",
    DentryParent = "dentry" "d_parent",
    DentryName = "dentry" "d_name.name",
    DentryInode = "dentry" "d_inode",
    DentryHashed = "dentry" "d_hash.pprev",
    DentryOperations = "dentry" "d_op",
    OperationsName = "dentry_operations" "d_dname",
    VfsMountRoot = "vfsmount" "mnt_root",
    MountVfs = "mount" "mnt",
    MountParent = "mount" "mnt_parent",
    MountPoint = "mount" "mnt_mountpoint",
    InodeNumber = "inode" "i_ino",
    InodeMode = "inode" "i_mode",
    InodeSpecial = "inode" "i_rdev",
    InodeSuper = "inode" "i_sb",
    InodePrivate = "inode" "i_private",
    SuperMagic = "super_block" "s_magic",
    SuperDevice = "super_block" "s_dev",
    NamespaceOperations = "ns_common" "ops",
    NamespaceName = "proc_ns_operations" "name",
    SocketSock = "socket" "sk",
    SocketFile = "socket" "file",
    SockSocket = "sock" "sk_socket",
    SockType = "sock" "sk_type",
    SockProtocol = "sock" "sk_protocol",
    SockBacklog = "sock" "sk_max_ack_backlog",
    EpollReady = "eventpoll" "rdllist" optional,
    EpollItemLink = "epitem" "rdllink" optional,
    EpollItemDescriptor = "epitem" "ffd.fd" optional,
    SockFamily = "sock_common" "skc_family",
    SockState = "sock_common" "skc_state",
    SockLocal4 = "sock_common" "skc_rcv_saddr",
    SockRemote4 = "sock_common" "skc_daddr",
    SockLocal6 = "sock_common" "skc_v6_rcv_saddr" optional,
    SockRemote6 = "sock_common" "skc_v6_daddr" optional,
    SockLocalPort = "sock_common" "skc_num",
    SockRemotePort = "sock_common" "skc_dport",
    SockUserLocks = "sock" "sk_userlocks:",
    TcpLastSent = "tcp_sock" "lsndtime",
    TcpLastReceived = "inet_connection_sock" "icsk_ack.lrcvtime",
    UnixAddressUsers = "unix_address" "refcnt" optional,
    UnixAddress = "unix_sock" "addr" optional,
    UnixPeer = "unix_sock" "peer" optional,
    UnixAddressLen = "unix_address" "len" optional,
    UnixAddressName = "unix_address" "name" optional,
    NetlinkPort = "netlink_sock" "portid",
    // Each of the rest serves only some causes of delays.
    TcpWritten = "tcp_sock" "write_seq" optional,
    TcpSent = "tcp_sock" "snd_nxt" optional,
    TcpAcknowledged = "tcp_sock" "snd_una" optional,
    TcpLastSmall = "tcp_sock" "snd_sml" optional,
    TcpWindow = "tcp_sock" "snd_wnd" optional,
    TcpSegment = "tcp_sock" "mss_cache" optional,
    TcpInFlight = "tcp_sock" "packets_out" optional,
    TcpCongestionWindow = "tcp_sock" "snd_cwnd" optional,
    TcpNoNagle = "tcp_sock" "nonagle:" optional,
    TcpSmoothedRtt = "tcp_sock" "srtt_us" optional,
    TcpLeastRtts = "tcp_sock" "rtt_min" optional,
    TcpLimit = "tcp_sock" "chrono_type:" optional,
    TcpLimitSince = "tcp_sock" "chrono_start" optional,
    TcpLimitTotals = "tcp_sock" "chrono_stat" optional,
    TcpLastPacket = "tcp_sock" "tcp_wstamp_ns" optional,
    TcpClock = "tcp_sock" "tcp_clock_cache" optional,
    TcpLastProgress = "tcp_sock" "delivered_mstamp" optional,
    TcpRetransmissions = "tcp_sock" "total_retrans" optional,
    TcpBytesAcknowledged = "tcp_sock" "bytes_acked" optional,
    LockOwner = "rw_semaphore" "owner" optional,
    MemoryLock = "mm_struct" "mmap_lock" optional,
    InodeLock = "inode" "i_rwsem" optional,
    InodeOwnHost = "inode" "i_data.host" optional,
    InodeAliases = "inode" "i_dentry" optional,
    DentryAlias = "dentry" "d_u.d_alias|d_alias" optional,
    AreaFile = "vm_area_struct" "vm_file" optional,
    MappingHost = "address_space" "host" optional,
    SuperBlockDevice = "super_block" "s_bdev" optional,
    BlockDeviceDisk = "block_device" "bd_disk" optional,
    BlockDeviceNumber = "block_device" "bd_dev" optional,
    DiskWhole = "gendisk" "part0" optional,
    BioDevice = "bio" "bi_bdev" optional,
    BioOperation = "bio" "bi_opf" optional,
    TaskWrittenBytes = "task_struct" "ioac.write_bytes" optional,
    RunQueueCpu = "cfs_rq" "rq" optional,
    CpuStolen = "rq" "prev_steal_time_rq|prev_steal_time" optional,
}
