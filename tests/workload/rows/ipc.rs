//! System V objects and message queues, each in a namespace of its own.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![messages, semaphores, segments, queues];

const OWNER: &str = "{uid=0, gid=0, mode=0600, key=0, cuid=0, cgid=0}";
const CREATE: i32 = IPC_CREAT | 0o600;

fn messages() {
    new_namespaces(CLONE_NEWIPC);
    row!(SYS_msgget, 0x12, 0 => "msgget(0x12, 000)");
    let id = row!(SYS_msgget, 0, CREATE => "msgget(IPC_PRIVATE, IPC_CREAT|0600)").fd();
    let state = zeroed::<msqid_ds>();
    row!(SYS_msgctl, id, IPC_STAT, state
        => "msgctl({id}, IPC_STAT, {{msg_perm={OWNER}, msg_stime=0, msg_rtime=0, msg_ctime={}, msg_qnum=0, \
            msg_qbytes={}, msg_lspid=0, msg_lrpid=0}})", state.get().msg_ctime, state.get().msg_qbytes)
    .ok();
    let message = r#"{mtype=3, mtext="hello 64"}"#;
    row!(SYS_msgsnd, id, place_slice(b"\x03\0\0\0\0\0\0\0hello 64"), 8, IPC_NOWAIT
        => "msgsnd({id}, {message}, 8, IPC_NOWAIT)")
    .ok();
    row!(SYS_msgrcv, id, buffer(16), 8, -3, MSG_NOERROR => "msgrcv({id}, {message}, 8, -3, MSG_NOERROR)").ok();
}

fn semaphores() {
    new_namespaces(CLONE_NEWIPC);
    let id = row!(SYS_semget, 0, 2, CREATE => "semget(IPC_PRIVATE, 2, IPC_CREAT|0600)").fd();
    let state = zeroed::<semid_ds>();
    row!(SYS_semctl, id, 0, IPC_STAT, state
        => "semctl({id}, 0, IPC_STAT, {{sem_perm={OWNER}, sem_otime=0, sem_ctime={}, sem_nsems=2}})",
        state.get().sem_ctime)
    .ok();
    row!(SYS_semop, id, place([1_i16, 2, 0x1000]), 1
        => "semop({id}, [{{sem_num=1, sem_op=2, sem_flg=SEM_UNDO}}], 1)")
    .ok();
    row!(SYS_semtimedop, id, place([0_i16, -1, 0]), 1, place([0_i64, 5])
        => "semtimedop({id}, [{{sem_num=0, sem_op=-1, sem_flg=0}}], 1, {{tv_sec=0, tv_nsec=5}})");
}

fn segments() {
    new_namespaces(CLONE_NEWIPC);
    let id = row!(SYS_shmget, 0, 4096, CREATE => "shmget(IPC_PRIVATE, 4096, IPC_CREAT|0600)").fd();
    let (state, pid) = (zeroed::<shmid_ds>(), std::process::id());
    row!(SYS_shmctl, id, IPC_STAT, state
        => "shmctl({id}, IPC_STAT, {{shm_perm={OWNER}, shm_segsz=4096, shm_cpid={pid}, shm_lpid=0, \
            shm_nattch=0, shm_atime=0, shm_dtime=0, shm_ctime={}}})", state.get().shm_ctime)
    .ok();
    let address = call!(SYS_shmat, id, 0, SHM_RDONLY);
    expect!(address, "shmat({id}, NULL, SHM_RDONLY) = {address:#x}");
    row!(SYS_shmdt, address.ok() => "shmdt({address:#x})").ok();
    row!(SYS_shmctl, id, IPC_RMID => "shmctl({id}, IPC_RMID, NULL)").ok();
}

fn queues() {
    new_namespaces(CLONE_NEWIPC);
    let name = place_str("q");
    let limits = "{mq_flags=0, mq_maxmsg=4, mq_msgsize=32, mq_curmsgs=0}";
    let fd = row!(SYS_mq_open, name, O_RDWR | O_CREAT, 0o600, place([0_i64, 4, 32, 0, 0, 0, 0, 0])
        => r#"mq_open("q", O_RDWR|O_CREAT, 0600, {limits})"#)
    .fd();
    row!(SYS_mq_getsetattr, fd, 0, buffer(64) => "mq_getsetattr({fd}, NULL, {limits})").ok();
    row!(SYS_mq_timedsend, fd, place_slice(b"hi"), 2, 3, place([1_i64, 2])
        => r#"mq_timedsend({fd}, "hi", 2, 3, {{tv_sec=1, tv_nsec=2}})"#)
    .ok();
    row!(SYS_mq_timedreceive, fd, buffer(32), 32, place(0) => r#"mq_timedreceive({fd}, "hi", 32, [3], NULL)"#).ok();
    row!(SYS_mq_notify, fd, place([5, 0, SIGUSR1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
        => "mq_notify({fd}, {{sigev_value={{sival_int=5, sival_ptr=0x5}}, sigev_signo=SIGUSR1, \
            sigev_notify=SIGEV_SIGNAL}})")
    .ok();
    row!(SYS_mq_unlink, name => r#"mq_unlink("q")"#).ok();
    row!(SYS_mq_open, name, O_RDONLY => r#"mq_open("q", O_RDONLY)"#);
}
