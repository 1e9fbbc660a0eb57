//! Reading, writing, copying and flushing.

use libc::*;
use linux_raw_sys::general::{__NR_cachestat, __NR_sync_file_range};
use tracer_tests::case::*;

use crate::odd_calls::refuse;

pub const CASES: &[Case] = cases![
    read_and_write,
    vectors,
    lseek,
    sendfile,
    splice,
    copy_file_range,
    sync,
    sizes,
    advice,
    cachestat,
    both_ends_are_named: "-y",
];

pub fn iovecs(buffers: &[Placed<u8>]) -> Placed<[u64; 2]> {
    let each = |buffer: &Placed<u8>| [buffer.address(), buffer.to_vec().len() as u64];
    place_slice(&buffers.iter().map(each).collect::<Vec<_>>())
}

fn read_and_write() {
    let (fd, room, long) = (file("data", b""), buffer(8), place_slice(&[b'x'; 33]));
    row!(SYS_write, fd, place_slice(b"a\0\n"), 3 => r#"write({fd}, "a\0\n", 3)"#).ok();
    row!(SYS_write, -1, long, 33 => r#"write(-1, "{}"..., 33)"#, "x".repeat(32));
    row!(SYS_read, fd, room, 8 => r#"read({fd}, "", 8)"#).ok();
    row!(SYS_pwrite64, fd, place_slice(b"bc"), 2, 1 => r#"pwrite64({fd}, "bc", 2, 1)"#).ok();
    row!(SYS_pread64, fd, room, 8, 1 => r#"pread64({fd}, "bc", 8, 1)"#).ok();
    row!(SYS_pread64, fd, room, 8, -1 => "pread64({fd}, {room}, 8, -1)");
}

fn vectors() {
    let (fd, room) = (file("data", b""), buffer(2));
    let (from, to) = (iovecs(&[place_slice(b"ab"), place_slice(b"c")]), iovecs(&[room, buffer(4)]));
    let written = r#"[{iov_base="ab", iov_len=2}, {iov_base="c", iov_len=1}]"#;
    let read = r#"[{iov_base="ab", iov_len=2}, {iov_base="c", iov_len=4}]"#;
    row!(SYS_pwritev, fd, from, 2, 0 => "pwritev({fd}, {written}, 2, 0)").ok();
    row!(SYS_readv, fd, to, 2 => "readv({fd}, {read}, 2)").ok();
    row!(SYS_writev, fd, from, 2 => "writev({fd}, {written}, 2)").ok();
    row!(SYS_writev, fd, from, 0 => "writev({fd}, [], 0)").ok();
    row!(SYS_preadv, fd, to, 2, 3 => "preadv({fd}, {read}, 2, 3)").ok();
    row!(SYS_pwritev2, fd, from, 2, -1, 0, RWF_DSYNC | RWF_APPEND
        => "pwritev2({fd}, {written}, 2, -1, RWF_DSYNC|RWF_APPEND)")
    .ok();
    row!(SYS_preadv2, fd, to, 2, 6, 7, 0 => "preadv2({fd}, {read}, 2, 6, 0)").ok();
    row!(SYS_readv, -1, to, 1 => "readv(-1, [{{iov_base={room}, iov_len=2}}], 1)");
}

fn lseek() {
    let fd = file("data", b"hello");
    row!(SYS_lseek, fd, -2, SEEK_END => "lseek({fd}, -2, SEEK_END)").ok();
    row!(SYS_lseek, fd, 1_u64 << 33, SEEK_SET => "lseek({fd}, 8589934592, SEEK_SET)").ok();
    row!(SYS_lseek, fd, 0, 9 => "lseek({fd}, 0, 0x9 /* SEEK_??? */)");
}

fn sendfile() {
    let (from, to, offset) = (file("from", b"hello"), file("to", b""), place(1_u64));
    row!(SYS_sendfile, to, from, offset, 2 => "sendfile({to}, {from}, [1 => 3], 2)").ok();
    row!(SYS_sendfile, to, -1, offset, 2 => "sendfile({to}, -1, [3], 2)");
    row!(SYS_sendfile, to, from, 0, 9 => "sendfile({to}, {from}, NULL, 9)").ok();
}

fn splice() {
    let (fd, (reader, writer), (_, other)) = (file("data", b"hello"), new_pipe(), new_pipe());
    row!(SYS_splice, fd, place(1_u64), writer, 0, 2, SPLICE_F_MOVE | SPLICE_F_MORE
        => "splice({fd}, [1], {writer}, NULL, 2, SPLICE_F_MOVE|SPLICE_F_MORE)")
    .ok();
    row!(SYS_tee, reader, other, 9, SPLICE_F_NONBLOCK => "tee({reader}, {other}, 9, SPLICE_F_NONBLOCK)").ok();
    row!(SYS_tee, fd, other, 9, 0x10 => "tee({fd}, {other}, 9, 0x10 /* SPLICE_F_??? */)");
    row!(SYS_vmsplice, writer, iovecs(&[place_slice(b"ab")]), 1, 0
        => r#"vmsplice({writer}, [{{iov_base="ab", iov_len=2}}], 1, 0)"#)
    .ok();
}

fn copy_file_range() {
    let (from, to) = (file("from", b"hello"), file("to", b""));
    row!(SYS_copy_file_range, from, place(1_u64), to, place(7_u64), 2, 0
        => "copy_file_range({from}, [1], {to}, [7], 2, 0)")
    .ok();
    row!(SYS_copy_file_range, from, 0, to, 0, 2, 1 => "copy_file_range({from}, NULL, {to}, NULL, 2, 1)");
}

fn sync() {
    let (fd, (reader, _)) = (file("data", b"hello"), new_pipe());
    row!(SYS_fsync, fd => "fsync({fd})").ok();
    row!(SYS_fsync, reader => "fsync({reader})");
    row!(SYS_fdatasync, fd => "fdatasync({fd})").ok();
    row!(SYS_syncfs, reader => "syncfs({reader})").ok();
    row!(__NR_sync_file_range, fd, 1, 2, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER
        => "sync_file_range({fd}, 1, 2, SYNC_FILE_RANGE_WRITE|SYNC_FILE_RANGE_WAIT_AFTER)")
    .ok();
    // It has no argument to fail on, and writes out all that the machine has cached.
    if !in_vm() {
        refuse(SYS_sync);
    }
    row!(SYS_sync => "sync()");
}

fn sizes() {
    let fd = file("data", b"hello");
    row!(SYS_truncate, c"data", 3 => r#"truncate("data", 3)"#).ok();
    row!(SYS_ftruncate, fd, 1_u64 << 32 => "ftruncate({fd}, 4294967296)").ok();
    row!(SYS_ftruncate, fd, -1 => "ftruncate({fd}, 18446744073709551615)");
    row!(SYS_fallocate, fd, 0, 0, 4096 => "fallocate({fd}, 0, 0, 4096)");
    row!(SYS_fallocate, fd, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, -1, 2
        => "fallocate({fd}, FALLOC_FL_KEEP_SIZE|FALLOC_FL_PUNCH_HOLE, -1, 2)");
}

fn advice() {
    let fd = file("data", b"hello");
    row!(SYS_fadvise64, fd, 1, 2, POSIX_FADV_SEQUENTIAL => "fadvise64({fd}, 1, 2, POSIX_FADV_SEQUENTIAL)").ok();
    row!(SYS_fadvise64, fd, -1, 0, 9 => "fadvise64({fd}, -1, 0, 0x9 /* POSIX_FADV_??? */)");
    row!(SYS_readahead, fd, 1, 4096 => "readahead({fd}, 1, 4096)");
}

fn cachestat() {
    let (fd, state) = (file("data", b"hello"), zeroed::<[u64; 5]>());
    let result = call!(__NR_cachestat, fd, place([1_u64, 4096]), state, 0);
    let [cache, dirty, writeback, evicted, recently] = state.get();
    let shown = result.output(
        state,
        format!(
            "{{nr_cache={cache}, nr_dirty={dirty}, nr_writeback={writeback}, nr_evicted={evicted}, \
         nr_recently_evicted={recently}}}"
        ),
    );
    expect!(result, "cachestat({fd}, {{off=0x1, len=4096}}, {shown}, 0) = {result}");
    row!(__NR_cachestat, fd, 0, state, 9 => "cachestat({fd}, NULL, {state}, 0x9)");
}

fn both_ends_are_named() {
    let (from, to) = (file("from", b"hello"), file("to", b""));
    row!(SYS_sendfile, to, from, 0, 2 => "sendfile({to}<{}>, {from}<{}>, NULL, 2)", absolute("to"), absolute("from"))
        .ok();
}
