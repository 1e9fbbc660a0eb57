//! The address space, memory policies, and other processes' memory.

use std::process;

use libc::*;
use linux_raw_sys::general::{__NR_map_shadow_stack, __NR_mseal};
use rustix::param::page_size;
use tracer_tests::case::*;

pub const CASES: &[Case] = cases![
    mappings,
    mapped_file: "-y",
    heap,
    remapping,
    residency,
    locks,
    protection_keys,
    special_descriptors,
    barriers,
    remote_memory,
    policies,
    moving_pages,
];

/// Maps anonymous pages that can be read and written.
fn pages(count: usize) -> i64 {
    let length = count * page_size();
    let map =
        call!(SYS_mmap, 0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect!(
        map,
        "mmap(NULL, {length}, PROT_READ|PROT_WRITE, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0) = {map:#x}"
    );
    map.ok()
}

fn mappings() {
    let (at, page) = (pages(2), page_size() as i64);
    let high = if IS_ARM64 { "PROT_BTI" } else { "0x10" };
    row!(SYS_mprotect, at, 4096, PROT_NONE => "mprotect({at:#x}, 4096, PROT_NONE)").ok();
    row!(SYS_mprotect, at, 4096, PROT_EXEC | 0x10 => "mprotect({at:#x}, 4096, PROT_EXEC|{high})");
    row!(SYS_msync, at, 4096, MS_SYNC | MS_INVALIDATE => "msync({at:#x}, 4096, MS_SYNC|MS_INVALIDATE)").ok();
    row!(SYS_madvise, at, 8192, MADV_DONTNEED => "madvise({at:#x}, 8192, MADV_DONTNEED)").ok();
    row!(SYS_madvise, at, 8192, 99 => "madvise({at:#x}, 8192, 0x63 /* MADV_??? */)");
    row!(SYS_mmap, at, 0, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0x1000
        => "mmap({at:#x}, 0, PROT_READ, MAP_SHARED|MAP_FIXED|MAP_HUGETLB|21<<MAP_HUGE_SHIFT, -1, 0x1000)");
    row!(SYS_munmap, at, 4096 => "munmap({at:#x}, 4096)").ok();
    row!(__NR_mseal, at + page, 4096, 0 => "mseal({:#x}, 4096, 0)", at + page);
    row!(SYS_munmap, 1, 4096 => "munmap(0x1, 4096)");
    let stack = call!(__NR_map_shadow_stack, 0, 4096, 1);
    expect!(stack, "map_shadow_stack(NULL, 4096, SHADOW_STACK_SET_TOKEN) = {stack:#x}");
}

fn mapped_file() {
    let (fd, path) = (file("data", &[0; 8192]), absolute("data"));
    let map = call!(SYS_mmap, 0, 8192, PROT_READ, MAP_SHARED, fd, 0);
    expect!(map, "mmap(NULL, 8192, PROT_READ, MAP_SHARED, {fd}<{path}>, 0) = {map:#x}");
    row!(SYS_remap_file_pages, map.ok(), 4096, PROT_READ, 1, MAP_NONBLOCK
        => "remap_file_pages({map:#x}, 4096, PROT_READ, 1, MAP_FILE|MAP_NONBLOCK)");
}

fn heap() {
    let end = call!(SYS_brk, 0);
    expect!(end, "brk(NULL) = {end:#x}");
    expect!(call!(SYS_brk, end.value), "brk({end:#x}) = {end:#x}");
}

fn remapping() {
    let (from, to) = (pages(1), pages(2));
    let moved = call!(SYS_mremap, from, 4096, 8192, MREMAP_MAYMOVE | MREMAP_FIXED, to);
    expect!(moved, "mremap({from:#x}, 4096, 8192, MREMAP_MAYMOVE|MREMAP_FIXED, {to:#x}) = {to:#x}");
    expect!(call!(SYS_mremap, to, 8192, 4096, 0, from), "mremap({to:#x}, 8192, 4096, 0) = {to:#x}");
    row!(SYS_mremap, 1, 4096, 8192, MREMAP_MAYMOVE => "mremap(0x1, 4096, 8192, MREMAP_MAYMOVE)");
}

fn residency() {
    let (at, vector) = (pages(3), buffer(3));
    let (page, shown) =
        (page_size() as i64, if IS_ARM64 { vector.to_string() } else { "[0, 1, 0]".into() });
    row!(SYS_madvise, at, 12288, MADV_RANDOM => "madvise({at:#x}, 12288, MADV_RANDOM)").ok();
    row!(SYS_mlock, at + page, 1 => "mlock({:#x}, 1)", at + page).ok();
    row!(SYS_mincore, at, 8193, vector => "mincore({at:#x}, 8193, {shown})").ok();
    row!(SYS_mincore, 1, 4096, vector => "mincore(0x1, 4096, {vector})");
}

fn locks() {
    let at = pages(1);
    row!(SYS_mlock2, at, 4096, MLOCK_ONFAULT => "mlock2({at:#x}, 4096, MLOCK_ONFAULT)").ok();
    row!(SYS_munlock, at, 4096 => "munlock({at:#x}, 4096)").ok();
    row!(SYS_mlockall, MCL_FUTURE | MCL_ONFAULT => "mlockall(MCL_FUTURE|MCL_ONFAULT)").ok();
    row!(SYS_mlockall, 8 => "mlockall(0x8 /* MCL_??? */)");
    row!(SYS_munlockall => "munlockall()").ok();
}

fn protection_keys() {
    let at = pages(1);
    row!(SYS_pkey_alloc, 1, 0 => "pkey_alloc(0x1, PKEY_UNRESTRICTED)");
    let key = row!(SYS_pkey_alloc, 0, 2 => "pkey_alloc(0, PKEY_DISABLE_WRITE)").value.max(-1);
    row!(SYS_pkey_mprotect, at, 4096, PROT_READ, key => "pkey_mprotect({at:#x}, 4096, PROT_READ, {key})").ok();
    row!(SYS_pkey_free, key => "pkey_free({key})");
}

fn special_descriptors() {
    row!(SYS_userfaultfd, 1 | O_CLOEXEC | O_NONBLOCK => "userfaultfd(UFFD_USER_MODE_ONLY|O_NONBLOCK|O_CLOEXEC)");
    row!(SYS_userfaultfd, 2 => "userfaultfd(0x2 /* UFFD_??? */)");
    row!(SYS_memfd_secret, O_CLOEXEC => "memfd_secret(O_CLOEXEC)");
    row!(SYS_memfd_secret, 1 => "memfd_secret(0x1)");
}

fn barriers() {
    const COMMANDS: [&str; 10] = [
        "GLOBAL",
        "GLOBAL_EXPEDITED",
        "REGISTER_GLOBAL_EXPEDITED",
        "PRIVATE_EXPEDITED",
        "REGISTER_PRIVATE_EXPEDITED",
        "PRIVATE_EXPEDITED_SYNC_CORE",
        "REGISTER_PRIVATE_EXPEDITED_SYNC_CORE",
        "PRIVATE_EXPEDITED_RSEQ",
        "REGISTER_PRIVATE_EXPEDITED_RSEQ",
        "GET_REGISTRATIONS",
    ];
    let query = call!(SYS_membarrier, 0, 0);
    let supported = (0..).zip(COMMANDS).filter(|(bit, _)| query.ok() >> bit & 1 != 0);
    let names: Vec<_> = supported.map(|(_, name)| format!("MEMBARRIER_CMD_{name}")).collect();
    expect!(query, "membarrier(MEMBARRIER_CMD_QUERY, 0) = {query:#x} ({})", names.join("|"));
    row!(SYS_membarrier, 16, 0, 3 => "membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0)")
        .ok();
    row!(SYS_membarrier, 128, 1, 3 => "membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, MEMBARRIER_CMD_FLAG_CPU, 3)");
}

fn remote_memory() {
    let (pid, text, first, second) = (process::id(), place_slice(b"hello"), buffer(2), buffer(8));
    let (remote, shown) = (place([text.address(), 5]), format!("[{{iov_base={text}, iov_len=5}}]"));
    let local = place([first.address(), 2, second.address(), 8]);
    row!(SYS_process_vm_readv, pid, local, 2, remote, 1, 0
        => r#"process_vm_readv({pid}, [{{iov_base="he", iov_len=2}}, {{iov_base="llo", iov_len=8}}], 2, {shown}, 1, 0)"#)
    .ok();
    row!(SYS_process_vm_readv, pid, local, 1, remote, 1, 7
        => "process_vm_readv({pid}, [{{iov_base={first}, iov_len=2}}], 1, {shown}, 1, 7)");
    row!(SYS_process_vm_writev, pid, local, 1, remote, 1, 0
        => r#"process_vm_writev({pid}, [{{iov_base="he", iov_len=2}}], 1, {shown}, 1, 0)"#)
    .ok();

    let (at, pidfd) = (pages(1), row!(SYS_pidfd_open, pid, 0 => "pidfd_open({pid}, 0)").fd());
    row!(SYS_process_madvise, pidfd, place([at, 4096]), 1, MADV_COLD, 0
        => "process_madvise({pidfd}, [{{iov_base={at:#x}, iov_len=4096}}], 1, MADV_COLD, 0)")
    .ok();
    row!(SYS_process_mrelease, pidfd, 1 => "process_mrelease({pidfd}, 0x1)");
}

/// A kernel without NUMA has none of these calls.
fn policies() {
    let (at, mode, nodes) = (pages(1), zeroed::<i32>(), zeroed::<[u64; 16]>());
    row!(SYS_set_mempolicy, MPOL_BIND | MPOL_F_STATIC_NODES, place([1_u64, 0]), 129
        => "set_mempolicy(MPOL_BIND|MPOL_F_STATIC_NODES, [0x00000000000001, 0000000000000000], 129)");
    row!(SYS_set_mempolicy, 99, 0, 0 => "set_mempolicy(0x63 /* MPOL_??? */, NULL, 0)");
    row!(SYS_mbind, at, 4096, MPOL_PREFERRED, place(1_u64), 65, 3
        => "mbind({at:#x}, 4096, MPOL_PREFERRED, [0x00000000000001], 65, MPOL_MF_STRICT|MPOL_MF_MOVE)");
    let result = call!(SYS_get_mempolicy, mode, nodes, 1025, at, 2);
    let outputs = match result.errno() {
        None => format!("[MPOL_PREFERRED], [0x00000000000001{}]", ", 0000000000000000".repeat(15)),
        Some(_) => format!("{mode}, {nodes}"),
    };
    expect!(result, "get_mempolicy({outputs}, 1025, {at:#x}, MPOL_F_ADDR) = {result}");
    row!(SYS_set_mempolicy_home_node, at, 4096, 0, 0 => "set_mempolicy_home_node({at:#x}, 4096, 0, 0)");
}

fn moving_pages() {
    let (page, status) = (place(1_u8), zeroed::<[i32; 2]>());
    let pages = place([page.address(), 0]);
    row!(SYS_migrate_pages, 0, 65, place(0_u64), place(1_u64)
        => "migrate_pages(0, 65, [0000000000000000], [0x00000000000001])");
    let result = call!(SYS_move_pages, 0, 2, pages, 0, status, 0);
    let shown =
        if result.is_ok() { format!("[{}, -EFAULT]", status.get()[0]) } else { status.to_string() };
    expect!(result, "move_pages(0, 2, [{page}, NULL], NULL, {shown}, 0) = {result}");
    row!(SYS_move_pages, 0, 1, pages, place(-1), status, 2 => "move_pages(0, 1, [{page}], [-1], {status}, MPOL_MF_MOVE)");
}
