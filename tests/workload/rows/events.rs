//! Waiting for descriptors, and descriptors that report events.

use libc::*;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![poll, select, epoll, event_descriptors];

fn interrupt() -> Placed<u64> {
    place(1 << (SIGINT - 1))
}

fn poll() {
    let (reader, writer) = new_pipe();
    let fds = place([reader, POLLIN.into(), writer, POLLOUT.into()]);
    let idle = format!("{{fd={reader}, events=POLLIN}}");
    on_x86! {
        let result = call!(SYS_poll, fds, 1, 0);
        expect!(result, "poll([{idle}], 1, 0) = 0 (Timeout)");
    }
    let time = place([9_i64, 0]);
    let result = call!(SYS_ppoll, fds, 2, time, interrupt(), 8);
    let [seconds, nanoseconds] = time.get();
    expect!(
        result,
        "ppoll([{idle}, {{fd={writer}, events=POLLOUT}}], 2, {{tv_sec=9, tv_nsec=0}}, [INT], 8) = 1 \
         ([{{fd={writer}, revents=POLLOUT}}], left {{tv_sec={seconds}, tv_nsec={nanoseconds}}})"
    );
}

fn select() {
    let (reader, _) = new_pipe();
    let set = |fd: i32| place(1_u64 << fd);
    on_x86! {
        let (_, writer) = new_pipe();
        let result = call!(SYS_select, 9, set(reader), set(writer), 0, place([0_i64; 2]));
        expect!(
            result,
            "select(9, [{reader}], [{writer}], NULL, {{tv_sec=0, tv_usec=0}}) = 1 \
             (out [{writer}], left {{tv_sec=0, tv_usec=0}})"
        );
    }
    let mask = place([interrupt().address(), 8]);
    let result = call!(SYS_pselect6, 9, set(reader), 0, 0, place([0_i64, 5]), mask);
    expect!(
        result,
        "pselect6(9, [{reader}], NULL, NULL, {{tv_sec=0, tv_nsec=5}}, {{sigmask=[INT], sigsetsize=8}}) = 0 (Timeout)"
    );
    on_x86! {
        row!(SYS_select, 41, set(40) => "select(41, [40], NULL, NULL, NULL)");
    }
}

fn epoll() {
    let ((_, fd), room) = (new_pipe(), buffer(2 * size_of::<epoll_event>()));
    on_x86! {
        row!(SYS_epoll_create, 0 => "epoll_create(0)");
    }
    let set = row!(SYS_epoll_create1, EPOLL_CLOEXEC => "epoll_create1(EPOLL_CLOEXEC)").fd();
    let event = "{events=EPOLLOUT, data=0x200000001}";
    row!(SYS_epoll_ctl, set, EPOLL_CTL_ADD, fd, place(epoll_event { events: EPOLLOUT as u32, u64: 0x2_0000_0001 })
        => "epoll_ctl({set}, EPOLL_CTL_ADD, {fd}, {event})")
    .ok();
    on_x86! {
        row!(SYS_epoll_wait, set, room, 2, -1 => "epoll_wait({set}, [{event}], 2, -1)").ok();
    }
    row!(SYS_epoll_pwait, set, room, 2, 5, interrupt(), 8 => "epoll_pwait({set}, [{event}], 2, 5, [INT], 8)").ok();
    row!(SYS_epoll_pwait2, set, room, 2, place([1_i64, 2]), 0, 8
        => "epoll_pwait2({set}, [{event}], 2, {{tv_sec=1, tv_nsec=2}}, NULL, 8)")
    .ok();
    on_x86! {
        row!(SYS_epoll_wait, -1, room, 2, 0 => "epoll_wait(-1, {room}, 2, 0)");
    }
}

fn event_descriptors() {
    on_x86! {
        row!(SYS_eventfd, 5 => "eventfd(5)").ok();
    }
    row!(SYS_eventfd2, 0, EFD_SEMAPHORE | EFD_CLOEXEC => "eventfd2(0, EFD_SEMAPHORE|EFD_CLOEXEC)")
        .ok();
    on_x86! {
        row!(SYS_signalfd, -1, interrupt(), 8 => "signalfd(-1, [INT], 8)").ok();
    }
    row!(SYS_signalfd4, -1, interrupt(), 8, SFD_NONBLOCK => "signalfd4(-1, [INT], 8, SFD_NONBLOCK)").ok();
    let fd = row!(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC
        => "timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)")
    .fd();
    let off = "{it_interval={tv_sec=0, tv_nsec=0}, it_value={tv_sec=0, tv_nsec=0}}";
    row!(SYS_timerfd_gettime, fd, buffer(32) => "timerfd_gettime({fd}, {off})").ok();
    row!(SYS_timerfd_settime, fd, TFD_TIMER_ABSTIME, place([1_i64, 2, 3, 4]), buffer(32)
        => "timerfd_settime({fd}, TFD_TIMER_ABSTIME, {{it_interval={{tv_sec=1, tv_nsec=2}}, \
            it_value={{tv_sec=3, tv_nsec=4}}}}, {off})")
    .ok();
}
