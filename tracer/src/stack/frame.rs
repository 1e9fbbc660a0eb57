//! A finished stack, and its text and JSON forms. The text holds no control character.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize, Serializer};

use crate::base::human::printable;
use crate::syscall::decode::json;

/// Equal stacks have one id for as long as anybody holds one of them. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u64);

#[derive(Debug)]
pub struct Stack {
    pub id: StackId,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// None if the outermost frame was reached.
    pub cut: Option<Cut>,
    text: OnceLock<String>,
}

/// Why a stack lacks frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Cut {
    #[error("the rest lies outside the copy of the stack")]
    CopyEnded,
    #[error("the last frame has no unwind rule and no frame pointer")]
    NoRule,
    #[error("callers are missing, or may be, after a frame that has no frame pointer of its own")]
    Gap,
    #[error("the outer frames of a virtual thread are still in the heap")]
    Suspended,
    #[error("the last frame's file is unreadable, or is not the one that was mapped")]
    NoFile,
    #[error("an address lies outside the known code")]
    UnknownCode,
    #[error("the interpreter's outer frames could not be read")]
    Interpreted,
    #[error("the interpreter's frames were not taken")]
    NotInterpreted,
    #[error("too many frames")]
    TooDeep,
    #[error("no more was recorded")]
    NotRecorded,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Name>,
    /// From the start of `function`; an inlined frame has none.
    #[serde(skip)]
    pub function_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<Name>,
    /// The offset in the module's file. For generated code and the kernel, the address in memory.
    /// A runtime's frame has none, which is 0.
    #[serde(serialize_with = "hexadecimal", skip_serializing_if = "is_none")]
    pub address: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The function was inlined into that of the next frame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    pub kind: FrameKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    /// In a mapped file or the vDSO, or at an address of which nothing is known.
    #[default]
    Native,
    Kernel,
    /// In code that a runtime generated.
    Jit,
    Python,
    Java,
    JavaScript,
    Ruby,
    Php,
}

impl FrameKind {
    /// What stands in place of a file.
    pub fn module(self) -> &'static str {
        match self {
            Self::Native => "",
            Self::Kernel => "[kernel]",
            Self::Jit => "[jit]",
            Self::Python => "[python]",
            Self::Java => "[java]",
            Self::JavaScript => "[javascript]",
            Self::Ruby => "[ruby]",
            Self::Php => "[php]",
        }
    }
}

/// A path or a function's name: any bytes. It displays with all that is not printable escaped.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<[u8]>);

impl Stack {
    pub(crate) fn new(id: StackId, frames: Vec<Frame>, cut: Option<Cut>) -> Self {
        Self { id, frames, cut, text: OnceLock::new() }
    }

    /// Appends a line for each frame, as strace does, and one more if the stack was cut.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        let text = self.text.get_or_init(|| {
            let frames = self.frames.iter().map(|frame| format!(" > {frame}\n"));
            frames.chain(self.cut.map(|cut| format!(" > ... stack cut: {cut}\n"))).collect()
        });
        out.extend_from_slice(text.as_bytes());
    }

    /// Whether [`JIT_HINT`](crate::stack::JIT_HINT) would help. It would not for a runtime that is read.
    pub fn has_unnamed_jit_frames(&self) -> bool {
        self.frames.iter().any(|frame| frame.kind == FrameKind::Jit && frame.function.is_none())
            && !self.has_frames_of_read_runtime()
    }

    pub fn has_frames_of_read_runtime(&self) -> bool {
        self.frames.iter().any(|it| matches!(it.kind, FrameKind::Java | FrameKind::JavaScript))
    }
}

impl Frame {
    /// The last part of the module's path, fit to print. Empty if there is no module.
    pub fn module_name(&self) -> String {
        self.module.as_ref().map(Name::file_name).unwrap_or_default()
    }

    /// The function, or for want of one the address.
    pub fn title(&self) -> String {
        self.function.as_ref().map_or_else(|| format!("{:#x}", self.address), Name::to_string)
    }

    /// The source file's name and the line, or for want of them the module's name.
    pub fn place(&self) -> String {
        let source = self.file.as_ref().zip(self.line);
        source.map_or_else(
            || self.module_name(),
            |(file, line)| format!("{}:{line}", file.file_name()),
        )
    }

    pub(super) fn unnamed(kind: FrameKind, module: Name, address: u64) -> Self {
        Self { kind, module: Some(module), address, ..Self::default() }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.module {
            Some(module) => write!(f, "{module}(")?,
            None => f.write_str("?(")?,
        }
        if let Some(function) = &self.function {
            write!(f, "{function}")?;
        }
        if let Some(offset) = self.function_offset {
            write!(f, "+{offset:#x}")?;
        }
        f.write_str(")")?;
        if self.address != 0 || self.kind == FrameKind::Native {
            write!(f, " [{:#x}]", self.address)?;
        }
        if let Some(file) = &self.file {
            write!(f, " {file}")?;
            if let Some(line) = self.line {
                write!(f, ":{line}")?;
            }
        }
        if self.inlined {
            f.write_str(" (inlined)")?;
        }
        Ok(())
    }
}

fn is_none(address: &u64) -> bool {
    *address == 0
}

fn hexadecimal<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{address:#x}"))
}

impl Name {
    /// Longer names are cut, and end in `...`.
    pub(super) const MAX_LEN: usize = 4096;

    pub fn file_name(&self) -> String {
        printable(self.rsplit(|&byte| byte == b'/').next().unwrap_or_default())
    }

    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        if bytes.len() > Self::MAX_LEN {
            return Self([&bytes[..Self::MAX_LEN], b"..."].concat().into());
        }
        Self(bytes.into())
    }
}

impl Deref for Name {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(self))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::Text(self).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_has_straces_form_and_says_why_it_was_cut() {
        let unnamed =
            Frame { module: Some(Name::new("/bin/x")), address: 0x1234, ..Frame::default() };
        let inlined = Frame {
            function: Some(Name::new("inner")),
            file: Some(Name::new("x.c")),
            line: Some(7),
            inlined: true,
            ..unnamed.clone()
        };
        let named = Frame {
            function: Some(Name::new("main")),
            function_offset: Some(0x10),
            ..unnamed.clone()
        };
        let mut text = Vec::new();
        Stack::new(StackId(0), vec![inlined, named, unnamed], Some(Cut::CopyEnded))
            .write_text(&mut text);
        assert_eq!(
            String::from_utf8(text).unwrap(),
            " > /bin/x(inner) [0x1234] x.c:7 (inlined)\n > /bin/x(main+0x10) [0x1234]\n \
             > /bin/x() [0x1234]\n > ... stack cut: the rest lies outside the copy of the stack\n"
        );
    }

    #[test]
    fn a_name_cannot_drive_a_terminal() {
        let name = Name::new(b"a\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae\\ \"\xc3\xa9\"");
        assert_eq!(name.to_string(), r#"a\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae\\ "é""#);
    }
}
