//! Making, entering and listing directories.

use linux_raw_sys::general::*;

use crate::syscall::vocabulary::*;

const ENTRY_TYPE: Type = U8.one_of(names!("DT_???":
    DT_UNKNOWN, DT_FIFO, DT_CHR, DT_DIR, DT_BLK, DT_REG, DT_LNK, DT_SOCK, DT_WHT = 14,
));

const DIRENT64: Type =
    structure! { d_ino: U64, d_off: U64, d_reclen: U16, d_type: ENTRY_TYPE, d_name: chars(REST) };
/// The type is the record's last byte, after the name and its padding.
const DIRENT: Type = structure! {
    d_ino: ULONG, d_off: ULONG, d_reclen: U16, d_name: chars(REST), d_type: custom(&blob(REST), last_byte),
};

const ENTRIES: Type = output(&blob(RESULT));

pub const ROWS: &[Syscall] = syscalls! {
    [FILE; Creates] mkdir(pathname: PATH, mode: MODE);
    [DESC FILE; Creates] mkdirat(dirfd: DIRFD, pathname: PATH, mode: MODE);
    [FILE] rmdir(pathname: PATH);
    [FILE] chdir(path: PATH);
    [DESC] fchdir(fd: FD);
    [FILE] getcwd(buf: output(&chars(RESULT)), size: ULONG);
    [DESC] getdents(fd: FD, dirp: custom(&ENTRIES, |decoder, at| entries(decoder, at, &DIRENT)), count: UINT);
    [DESC] getdents64(fd: FD, dirp: custom(&ENTRIES, |decoder, at| entries(decoder, at, &DIRENT64)), count: UINT);
};

fn last_byte(decoder: &mut dyn Decoder<'_>, bytes: &[u8]) {
    decoder.show(&ENTRY_TYPE, &bytes[bytes.len().saturating_sub(1)..]);
}

/// Every entry with `-v` and in JSON, and otherwise `0x7ffc1000 /* 3 entries */`. The count reads
/// `3+` if the buffer is longer than what can be copied.
fn entries(decoder: &mut dyn Decoder<'_>, pointer: &[u8], entry: &Type) {
    let abi = decoder.abi();
    let address = read_integer(pointer, ADDRESS.size(abi)).unwrap_or(0);
    let len = decoder.value(RESULT).and_then(|result| usize::try_from(result as i64).ok());
    let copied = len.and_then(|len| match len {
        0 => Some(&[][..]),
        _ => decoder.read(Phase::Exit, address, len),
    });
    let (Some(len), Some(mut rest)) = (len, copied) else {
        return decoder.show_number(&ADDRESS, address);
    };
    let length_at = entry.field(abi, "d_reclen").map_or(0, |field| field.offset(abi));
    let records = std::iter::from_fn(|| {
        let own = read_integer(rest.get(length_at..)?, 2).filter(|&own| own > length_at as u64)?;
        rest.split_off(..own as usize)
    });

    let listed = decoder.is_verbose() || decoder.out().is_structured();
    if listed {
        decoder.out().open(Group::List);
    }
    let (mut count, mut seen) = (0, 0);
    for record in records {
        (count, seen) = (count + 1, seen + record.len());
        if listed {
            decoder.show(entry, record);
        }
    }
    let out = decoder.out();
    if !listed {
        out.number(address, Notation::Address);
        out.open(Group::Comment);
        out.number(count, Notation::Unsigned);
        out.symbol(if seen < len { "+ entries" } else { " entries" });
    } else if seen < len {
        out.elided();
    }
    out.close();
}
