//! `ioctl`. A request selects the type of the argument, and a file for each kind of device lists them.

mod terminal;

use linux_raw_sys::ioctl::*;

use crate::syscall::vocabulary::*;

const ANY_DESCRIPTOR: &[Case] = cases! {
    FIOCLEX | FIONCLEX => NOTHING,
    FIONBIO | FIOASYNC => input(&INT),
    FIONREAD => output(&INT),
    FICLONE => FD,
};

const KINDS: [&[Case]; 2] = [ANY_DESCRIPTOR, terminal::REQUESTS];
const ARGUMENT: Type = switch(of("request"), KINDS[0], &switch(of("request"), KINDS[1], &HEX_LONG));

/// A request's name, or else its parts: `_IOC(_IOC_READ, 0x12, 0x34, 0x8)`.
fn request(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    const PARTS: [Type; 4] = [
        UINT.bits(30, 2).flags(flags!("": _IOC_NONE = 0, _IOC_READ = 2, _IOC_WRITE = 1)),
        UINT.bits(8, 8).hex(),
        UINT.bits(0, 8).hex(),
        UINT.bits(16, 14).hex(),
    ];
    let code = read_integer(bytes, 4).unwrap_or(0);
    decoder.out().open(Group::Symbolic(code, Notation::Hex));
    match KINDS.into_iter().flatten().find(|case| u64::from(case.key) == code) {
        Some(case) => decoder.out().symbol(case.name),
        None => {
            decoder.out().open(Group::Call("_IOC"));
            PARTS.iter().for_each(|part| decoder.show(part, bytes));
            decoder.out().close();
        }
    }
    decoder.out().close();
}

pub const ROWS: &[Syscall] = syscalls! {
    [DESC] ioctl(fd: FD, request: custom(&UINT, request), arg: ARGUMENT);
};
