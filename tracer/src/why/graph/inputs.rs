//! The files that a process was found working through while it was busy.

use crate::base::top_k::TopK;
use crate::format::payload::Reading;

#[derive(Default)]
pub struct Inputs {
    /// Each as far as it had come.
    files: TopK<Vec<u8>, Reading>,
    directories: TopK<Vec<u8>, Vec<u8>>,
}

#[derive(Clone, Debug)]
pub enum Input {
    File(Reading),
    /// Several in the directory of this one.
    FilesLike(Vec<u8>),
}

impl Inputs {
    pub fn add(&mut self, reading: &Reading) {
        let Reading { path, position } = reading;
        self.files.add_detailed(path.clone(), 1, *position as usize, || reading.clone());
        let directory = &path[..memchr::memrchr(b'/', path).unwrap_or(0)];
        self.directories.add(directory.to_vec(), 1, path.clone());
    }

    /// What it was found at most of the time. One sight proves little.
    pub fn main(&self) -> Option<Input> {
        match (self.files.heaviest()?, self.directories.heaviest()?) {
            _ if self.files.total() < 2 => None,
            ((reading, share), _) if share > 0.5 => Some(Input::File(reading.clone())),
            (_, (path, share)) => (share > 0.5).then(|| Input::FilesLike(path.clone())),
        }
    }
}
