//! Finds the kernel's file behind a descriptor.

use tracer_ebpf::layout::Field;

use crate::kernel::{Kernel, Task, present};

pub const SOCKFS_MAGIC: u32 = 0x534f_434b;
pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
pub const AF_NETLINK: u16 = 16;
pub const IPPROTO_TCP: u16 = 6;
pub const S_IFMT: u16 = 0o170_000;
pub const S_IFREG: u16 = 0o100_000;
pub const S_IFBLK: u16 = 0o060_000;

/// The `struct file` behind a task's descriptor, or null.
#[inline(always)]
pub fn file_of(task: Kernel, descriptor: i32) -> Kernel {
    let table = task.follow(Field::TaskFiles).follow(Field::FilesTable);
    if descriptor as u32 >= table.get(Field::TableSize) {
        return Kernel(0);
    }
    Kernel(table.follow(Field::TableFiles).plus(8 * u64::from(descriptor as u32)).read())
}

/// Like [`file_of`], for a fifth of the calls to helpers.
#[inline(always)]
pub fn typed_file_of(task: Task, descriptor: i32) -> Option<Kernel> {
    let table = task.follow(Field::TaskFiles)?.follow(Field::FilesTable)?;
    let files = Kernel(table.get(Field::TableFiles));
    let is_within = (descriptor as u32) < table.get(Field::TableSize);
    is_within.then(|| Kernel(files.plus(8 * u64::from(descriptor as u32)).read()))
}

#[inline(always)]
pub fn has_one_user(file: Kernel) -> bool {
    if present(Field::FileUsers) {
        file.get::<u64>(Field::FileUsers) == 1
    } else {
        present(Field::FileFurtherUsers) && file.get::<u64>(Field::FileFurtherUsers) == 0
    }
}

/// 1 + the protocol of a task's netlink socket, or 0 for any other descriptor.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn netlink_protocol(task: u64, descriptor: i32) -> i32 {
    let file = file_of(Kernel(task), descriptor);
    let sock = file.follow(Field::FilePrivate).follow(Field::SocketSock);
    if sock.get::<u16>(Field::SockFamily) != AF_NETLINK {
        return 0;
    }
    // The private data of another kind of file may look like a socket by chance.
    let inode = file.at(Field::FilePath).follow(Field::PathDentry).follow(Field::DentryInode);
    if inode.follow(Field::InodeSuper).get::<u32>(Field::SuperMagic) != SOCKFS_MAGIC {
        return 0;
    }
    1 + i32::from(sock.get::<u16>(Field::SockProtocol))
}
