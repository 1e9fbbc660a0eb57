//! `ioctl`. A request selects the type of the argument, and a file for each kind of device lists them.

mod block;
mod file;
mod socket;
mod terminal;

use linux_raw_sys::ioctl::*;

use self::socket::SIOCGSKNS;
use crate::syscall::vocabulary::*;

const KINDS: [&[Case]; 4] = [file::REQUESTS, terminal::REQUESTS, socket::REQUESTS, block::REQUESTS];

const fn among(kind: usize, otherwise: &'static Type) -> Type {
    switch(of("request"), KINDS[kind], otherwise)
}

const ARGUMENT: Type = among(0, &among(1, &among(2, &among(3, &HEX_LONG))));
const RESULTS: &[Case] = cases! {
    TIOCGPTPEER | NS_GET_USERNS | NS_GET_PARENT | SIOCGSKNS => FD,
    NS_GET_NSTYPE => noted(&LONG, "", &file::NAMESPACE_TYPE),
};

/// A line gives both names of the requests that began in Btrfs.
fn former_name(code: u32) -> Option<&'static str> {
    match code {
        FICLONE => Some("BTRFS_IOC_CLONE"),
        FICLONERANGE => Some("BTRFS_IOC_CLONE_RANGE"),
        FIDEDUPERANGE => Some("BTRFS_IOC_FILE_EXTENT_SAME"),
        _ => None,
    }
}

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
        Some(case) => {
            let out = decoder.out();
            out.open(Group::Phrase);
            if let Some(former) = former_name(case.key).filter(|_| !out.is_structured()) {
                out.symbol(former);
                out.symbol(" or ");
            }
            out.symbol(case.name);
            out.close();
        }
        None => {
            decoder.out().open(Group::Call("_IOC"));
            PARTS.iter().for_each(|part| decoder.show(part, bytes));
            decoder.out().close();
        }
    }
    decoder.out().close();
}

pub const ROWS: &[Syscall] = syscalls! {
    [DESC] ioctl(fd: FD, request: custom(&UINT, request), arg: ARGUMENT)
        -> switch(of("request"), RESULTS, &LONG);
};
