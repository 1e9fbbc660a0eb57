//! Reads DWARF: an address in; its file, its line and the functions inlined there out.

use std::convert::Infallible;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian, Reader as _, SectionId};

use super::table::demangle;
use crate::stack::files::Elf;
use crate::stack::frame::{Frame, Name};

type Reader = EndianArcSlice<LittleEndian>;

const MAX_INLINED: usize = 64;

pub struct SourceLines {
    context: addr2line::Context<Reader>,
    weight: usize,
}

impl SourceLines {
    pub fn load(elf: &mut Elf, supplement: Option<Elf>) -> Option<Self> {
        if !elf.has_section(".debug_info") {
            return None;
        }
        let mut weight = 0;
        let mut read = |elf: &mut Elf| {
            elf.allow_dwarf();
            let Ok(dwarf) = gimli::Dwarf::load(|id| {
                let bytes = match id {
                    // Large, and only about variables and macros.
                    SectionId::DebugLoc
                    | SectionId::DebugLocLists
                    | SectionId::DebugMacro
                    | SectionId::DebugMacinfo => Vec::new(),
                    _ => elf.read_section(id.name()).unwrap_or_default().1,
                };
                weight += bytes.len();
                Ok::<_, Infallible>(Reader::new(Arc::from(bytes), LittleEndian))
            });
            dwarf
        };
        let mut dwarf = read(elf);
        if let Some(mut supplement) = supplement {
            dwarf.set_sup(read(&mut supplement));
        }
        Some(Self { context: addr2line::Context::from_dwarf(dwarf).ok()?, weight })
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The frames inlined at `address`, and last `frame` itself with its file and line.
    pub fn expand(&self, address: u64, frame: &Frame) -> Option<Vec<Frame>> {
        let mut found = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(source) = found.next().ok()? {
            if frames.len() == MAX_INLINED {
                return None;
            }
            let name = source.function.as_ref().and_then(|function| function.name.to_slice().ok());
            let location = source.location.as_ref();
            frames.push(Frame {
                function: name.map(|name| demangle(&name)),
                function_offset: None,
                file: location.and_then(|location| location.file).map(Name::new),
                line: location.and_then(|location| location.line),
                inlined: true,
                ..frame.clone()
            });
        }
        let last = frames.pop()?;
        let function = frame.function.clone().or(last.function);
        frames.push(Frame { function, file: last.file, line: last.line, ..frame.clone() });
        Some(frames)
    }
}
