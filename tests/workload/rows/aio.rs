//! The asynchronous I/O that came before io_uring.

use libc::*;
use linux_raw_sys::general::__NR_io_pgetevents;
use tracer_tests::case::*;

use super::io::iovecs;

pub const CASES: &[Case] = cases![requests_and_events, kinds_of_request];

fn request(opcode: u16, fd: i32, buffer: u64, length: u64) -> Placed<iocb> {
    zeroed::<iocb>().with(|it| {
        (it.aio_data, it.aio_lio_opcode, it.aio_fildes) = (7, opcode, fd as u32);
        (it.aio_buf, it.aio_nbytes, it.aio_offset) = (buffer, length, 1);
    })
}

fn requests_and_events() {
    let (fd, room, context) = (file("data", b"hello"), buffer(9), zeroed::<u64>());
    row!(SYS_io_setup, 0, context => "io_setup(0, {context})");
    row!(SYS_io_setup, 4, context => "io_setup(4, [{:#x}])", context.get()).ok();
    let (id, events) = (context.get(), zeroed::<[u64; 4]>());

    let read = request(0, fd, room.address(), 9);
    let head = format!("aio_data=0x7, aio_lio_opcode=IOCB_CMD_PREAD, aio_fildes={fd}");
    row!(SYS_io_submit, id, 1, place(read.address())
        => "io_submit({id:#x}, 1, [{{{head}, aio_buf={room}, aio_nbytes=9, aio_offset=1}}])")
    .ok();
    row!(SYS_io_getevents, id, 1, 1, events, 0
        => "io_getevents({id:#x}, 1, 1, [{{data=0x7, obj={read}, res=4, res2=0}}], NULL)")
    .ok();
    row!(__NR_io_pgetevents, id, 0, 1, events, place([0_u64, 2]), place([place(2_u64).address(), 8])
        => "io_pgetevents({id:#x}, 0, 1, [], {{tv_sec=0, tv_nsec=2}}, {{sigmask=[INT], sigsetsize=8}})")
    .ok();
    row!(SYS_io_cancel, id, read, events => "io_cancel({id:#x}, {{{head}}}, {events})");
    row!(SYS_io_destroy, id => "io_destroy({id:#x})").ok();
    row!(SYS_io_submit, id, -1, events => "io_submit({id:#x}, -1, {events})");
}

fn kinds_of_request() {
    let text = place_slice(b"ab");
    let vector = iovecs(&[text]).address();
    let notifying = |it: &mut iocb| (it.aio_flags, it.aio_resfd, it.aio_reqprio) = (3, 1, 0x4002);
    for (request, shown) in [
        (
            request(1, 0, text.address(), 2),
            r#"PWRITE, aio_fildes=0, aio_buf="ab", aio_nbytes=2, aio_offset=1"#,
        ),
        (request(2, 0, 0, 0).with(|it| it.aio_reqprio = 5), "FSYNC, aio_reqprio=5, aio_fildes=0"),
        (request(5, 0, 5, 0), "POLL, aio_fildes=0, aio_buf=POLLIN|POLLOUT"),
        (
            request(7, 0, vector, 1),
            &format!(
                "PREADV, aio_fildes=0, aio_buf=[{{iov_base={text}, iov_len=2}}], aio_offset=1"
            ),
        ),
        (
            request(8, 0, vector, 1),
            r#"PWRITEV, aio_fildes=0, aio_buf=[{iov_base="ab", iov_len=2}], aio_offset=1"#,
        ),
        (
            request(0, 0, 16, 0).with(notifying),
            "PREAD, aio_reqprio=IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 2), aio_fildes=0, aio_buf=0x10, aio_nbytes=0, \
             aio_offset=1, aio_flags=IOCB_FLAG_RESFD|IOCB_FLAG_IOPRIO, aio_resfd=1",
        ),
    ] {
        row!(SYS_io_submit, 1, 2, place([request.address(), 0])
            => "io_submit(0x1, 2, [{{aio_data=0x7, aio_lio_opcode=IOCB_CMD_{shown}}}, NULL])");
    }
}
