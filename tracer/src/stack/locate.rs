//! Finds the file behind a mapping, and its debug file. A file that is not shown to be the right
//! one is not returned, and only regular files are ever opened for reading.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags};

use super::elf::Elf;
use super::{Debuginfod, Identity, Name};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
/// perf records hold this much of a build id, and some pad a shorter one to it.
pub const PERF_BUILD_ID_SIZE: usize = 20;

/// A mapped file, as the kernel described it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MappedFile {
    pub path: Name,
    proof: Proof,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Proof {
    BuildId(Vec<u8>),
    /// The device tells mappings apart, but is not compared with a file's: on btrfs and overlayfs,
    /// `stat` reports another.
    Inode {
        device: u64,
        inode: u64,
    },
    None,
}

/// What changes when a file is written again under the same inode number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    size: u64,
    modified: (i64, i64),
}

pub struct Locator {
    pub symfs: Option<PathBuf>,
    pub debuginfod: Option<Debuginfod>,
}

impl MappedFile {
    pub fn new(path: &[u8], identity: Identity<'_>) -> Self {
        let proof = match identity {
            Identity::BuildId([]) | Identity::Inode { inode: 0, .. } | Identity::Unknown => {
                Proof::None
            }
            Identity::BuildId(id) => Proof::BuildId(id.to_vec()),
            Identity::Inode { device, inode } => Proof::Inode { device, inode },
        };
        Self { path: Name::new(path), proof }
    }

    fn path(&self) -> &Path {
        let path = match self.proof {
            Proof::BuildId(_) => self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path),
            _ => &self.path,
        };
        Path::new(OsStr::from_bytes(path))
    }
}

impl Locator {
    pub fn mapped_file(&self, mapped: &MappedFile) -> Option<Elf> {
        let path = mapped.path();
        match &mapped.proof {
            Proof::BuildId(id) => {
                let by_name = self.symfs.iter().filter_map(|dir| Some(dir.join(path.file_name()?)));
                let mut places = self.both_roots(path).chain(by_name);
                places.find_map(|place| open_elf(&place).filter(|elf| has_build_id(elf, id)))
            }
            Proof::Inode { inode, .. } if self.symfs.is_none() => {
                let file = open_regular(path).ok()?;
                (file.metadata().ok()?.ino() == *inode).then(|| Elf::parse(file))?
            }
            // A copy has another inode, so `--symfs` is taken at its word.
            Proof::Inode { .. } | Proof::None => open_elf(&self.both_roots(path).next()?),
        }
    }

    /// The version now at the path, for a file whose content no build id vouches for.
    pub fn version(&self, mapped: &MappedFile) -> Option<Version> {
        if matches!(mapped.proof, Proof::BuildId(_)) {
            return None;
        }
        let status = self.both_roots(mapped.path()).next()?.metadata().ok()?;
        Some(Version { size: status.size(), modified: (status.mtime(), status.mtime_nsec()) })
    }

    pub fn debug_file(&mut self, mapped: &MappedFile, elf: &mut Elf) -> Option<Elf> {
        let by_id = elf.build_id.as_ref().and_then(|id| self.debug_file_by_id(id));
        by_id
            .or_else(|| self.debug_file_by_link(mapped.path().parent()?, elf))
            .or_else(|| self.debuginfod.as_mut()?.debug_file(elf.build_id.as_ref()?))
    }

    /// The file of debug information that `dwz` factored out of several others.
    pub fn supplement(&mut self, debug: &mut Elf) -> Option<Elf> {
        let (_, link) = debug.read_section(".gnu_debugaltlink")?;
        let path = CStr::from_bytes_until_nul(&link).ok()?.to_bytes();
        let id = &link[path.len() + 1..];
        self.both_roots(Path::new(OsStr::from_bytes(path)))
            .find_map(|place| open_elf(&place).filter(|elf| has_build_id(elf, id)))
            .or_else(|| self.debug_file_by_id(id))
            .or_else(|| self.debuginfod.as_mut()?.debug_file(id))
    }

    fn debug_file_by_id(&self, id: &[u8]) -> Option<Elf> {
        let (first, rest) = id.split_at_checked(1)?;
        let path = format!("{DEBUG_DIRECTORY}/.build-id/{}/{}.debug", hex(first), hex(rest));
        self.both_roots(Path::new(&path))
            .find_map(|place| open_elf(&place).filter(|elf| has_build_id(elf, id)))
    }

    fn debug_file_by_link(&self, directory: &Path, elf: &mut Elf) -> Option<Elf> {
        let (_, link) = elf.read_section(".gnu_debuglink")?;
        let name = CStr::from_bytes_until_nul(&link).ok()?.to_bytes();
        let name = Path::new(OsStr::from_bytes(name)).file_name()?;
        let checksum = u32::from_le_bytes(*link.last_chunk()?);
        let mirror = under(Path::new(DEBUG_DIRECTORY), directory);
        let paths = [directory, &directory.join(".debug"), &mirror].map(|dir| dir.join(name));
        paths.iter().flat_map(|path| self.both_roots(path)).find_map(|place| {
            let mut debug = open_elf(&place)?;
            let matches = match &elf.build_id {
                Some(id) => has_build_id(&debug, id),
                None => debug.checksum() == Some(checksum),
            };
            (matches && debug.has_section(".symtab")).then_some(debug)
        })
    }

    /// `path` under `--symfs`, if there is one, and then as it is.
    fn both_roots(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.symfs.as_ref().map(|root| under(root, path)).into_iter().chain([path.to_owned()])
    }
}

/// Opens a path that a traced process controls, unless it is a FIFO, a device or one of the
/// kernel's own files, where opening or reading could block or have an effect.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let is_regular = FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode).is_file();
    // File systems that the kernel makes up, such as proc and sysfs, have no blocks. Nor have ramfs
    // and a tmpfs without a limit, which do hold programs.
    let file_system = rustix::fs::fstatfs(&handle)?;
    let in_memory = [linux_raw_sys::general::RAMFS_MAGIC, linux_raw_sys::general::TMPFS_MAGIC];
    let holds_data = file_system.f_blocks > 0 || in_memory.contains(&(file_system.f_type as u32));
    if !(is_regular && holds_data) {
        return Err(io::Error::other("not a regular file"));
    }
    // Through the handle, because the path may lead elsewhere by now. Without blocking, because
    // the owner may hold a lease.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let reopened = format!("/proc/self/fd/{}", handle.as_raw_fd());
    Ok(rustix::fs::open(reopened, flags, Mode::empty())?.into())
}

fn open_elf(path: &Path) -> Option<Elf> {
    Elf::parse(open_regular(path).ok()?)
}

pub fn has_build_id(elf: &Elf, wanted: &[u8]) -> bool {
    let as_recorded = |id: &[u8]| -> [u8; PERF_BUILD_ID_SIZE] {
        std::array::from_fn(|index| id.get(index).copied().unwrap_or(0))
    };
    elf.build_id.as_ref().is_some_and(|id| as_recorded(id) == as_recorded(wanted))
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
