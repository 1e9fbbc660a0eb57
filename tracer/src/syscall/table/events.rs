//! Waiting for descriptors, and descriptors that report events.

use linux_raw_sys::general::*;

use crate::syscall::vocabulary::*;

const POLL_EVENTS: Type = U16.flags(flags!("POLL???":
    POLLIN, POLLPRI, POLLOUT, POLLERR, POLLHUP, POLLNVAL, POLLRDNORM, POLLRDBAND, POLLWRNORM, POLLWRBAND,
    POLLMSG, POLLREMOVE, POLLRDHUP,
));
const POLLFD: Type =
    structure! { fd: FD, events: POLL_EVENTS.when(&not(&of("fd").has(1 << 31))), _revents: U16 };

const POLL_RESULT: Type = switch(
    RESULT,
    cases! { 0 => noted(&LONG, "", &word("Timeout")) },
    &noted(
        &LONG,
        "",
        &again("fds", &output(&custom(&blob(of("nfds").times(8)), ready_descriptors))),
    ),
);

fn ready_descriptors(decoder: &mut dyn Decoder<'_>, fds: &[u8]) {
    const READY: Type = structure! { fd: INT, _events: U16, revents: POLL_EVENTS };
    let ready = fds.chunks_exact(8).filter(|pollfd| pollfd[6..] != [0, 0]);
    let mut shown = 0;
    decoder.out().open(Group::List);
    for pollfd in ready.take(decoder.element_limit()) {
        decoder.show(&READY, pollfd);
        shown += 1;
    }
    if decoder.value(RESULT) > Some(shown) {
        decoder.out().elided();
    }
    decoder.out().close();
}

pub const ROWS: &[Syscall] = syscalls! {
    [DESC] poll(fds: input(&array(&POLLFD, of("nfds"))), nfds: UINT, timeout: INT) -> POLL_RESULT;
};
