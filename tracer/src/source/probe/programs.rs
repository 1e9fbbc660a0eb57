//! Loads the eBPF object, and runs or attaches its programs by name.
//!
//! Everything here hangs on descriptors of this process. However it ends, nothing stays behind.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, OnceLock};
use std::thread;

use anyhow::{Context, Result, anyhow};
use aya::maps::{Map, MapData, MapError, ProgramArray};
use aya::programs::{Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Btf, BtfError, Ebpf, EbpfLoader, VerifierLogLevel};
use aya_log::EbpfLogger;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracer_ebpf::settings::Settings;
use tracer_ebpf::state::BATCHES_PER_CPU;

use super::preflight::{self, refusal};
use super::{btf, trim};
use crate::base::sys::bpf::{self, Plain};
use crate::base::threads::on_each;

/// The largest program takes about a third of the time, so more would only wait for it.
const MAX_VERIFIERS: usize = 4;

pub struct Programs {
    object: Ebpf,
    log: Option<EbpfLogger<&'static dyn log::Log>>,
    attached: Vec<&'static str>,
}

impl Programs {
    /// Makes the maps. No program is loaded yet, and only those named can be.
    pub fn open(
        Loader(mut loader): Loader,
        names: &[&str],
        settings: &Settings,
        sizes: impl IntoIterator<Item = (&'static str, u32)>,
    ) -> Result<Self> {
        let offsets = btf::offsets((*preflight::read_btf()?).as_ref())?;
        let cpus = aya::util::nr_cpus().map_err(|(path, error)| anyhow!("{path}: {error}"))?;
        let is_debugging = log::log_enabled!(log::Level::Debug);
        let (settings, level) = (Plain(*settings), log::max_level() as u8);
        for (map, entries) in sizes {
            loader.map_max_entries(map, entries);
        }
        let trimmed = trim::trimmed(tracer_ebpf::OBJECT, names, is_debugging)
            .context("the eBPF object is malformed")?;
        let mut object = loader
            .btf(None)
            .override_global("SETTINGS", &settings, true)
            .override_global("OFFSETS", &offsets, true)
            .override_global(aya_log::LEVEL, &level, true)
            .map_max_entries("BATCHES", cpus as u32 * BATCHES_PER_CPU)
            .verifier_log_level(VerifierLogLevel::DEBUG | VerifierLogLevel::STATS)
            .load(&trimmed)
            .map_err(|error| refusal("the tracer's maps", error.into()))?;
        let log = is_debugging.then(|| EbpfLogger::init(&mut object)).transpose()?;
        Ok(Self { object, log, attached: Vec::new() })
    }

    /// Verifying is most of the tracer's start-up, so a few threads share it, in the order given.
    pub fn load(&mut self, names: &[&str]) -> Result<()> {
        self.load_with_early(&[], names)
    }

    /// `early` are programs that may be wanted later. If one is refused, that is told then.
    pub fn load_with_early(&mut self, early: &[&str], names: &[&str]) -> Result<()> {
        let names = [early, names].concat();
        let wanted = self.object.programs_mut().filter(|(name, _)| names.contains(name));
        let mut programs = Vec::from_iter(wanted.filter(|(_, program)| program.fd().is_err()));
        programs.sort_by_key(|(name, _)| names.iter().position(|wanted| wanted == name));
        let (queue, types) = (Mutex::new(programs.into_iter()), OnceLock::new());
        let next = || queue.lock().ok()?.next();
        let work = || {
            std::iter::from_fn(next).try_for_each(|(name, program)| {
                let loaded = load(name, program, &types);
                if early.contains(&name) { Ok(()) } else { loaded }
            })
        };
        on_each(thread::available_parallelism().map_or(1, usize::from).min(MAX_VERIFIERS), work)
    }

    /// Has the programs that end in `array` go on in this one.
    pub fn set_tail_call(&mut self, array: &str, name: &str) -> Result<()> {
        let program =
            self.object.program(name).with_context(|| missing(name))?.fd()?.try_clone()?;
        let array = self.object.map_mut(array).with_context(|| missing(array))?;
        Ok(ProgramArray::try_from(array)?.set(0, &program, 0)?)
    }

    /// It stays attached for as long as the object lives.
    pub fn attach_to(&mut self, name: &str, tracepoint: &str) -> Result<()> {
        let program: &mut RawTracePoint =
            self.object.program_mut(name).with_context(|| missing(name))?.try_into()?;
        Ok(program.attach(tracepoint).map(drop)?)
    }

    /// Attaches a program to the tracepoint that it is named after.
    pub fn attach(&mut self, name: &'static str) -> Result<()> {
        match self.object.program_mut(name) {
            Some(Program::BtfTracePoint(program)) => program.attach().map(drop),
            Some(Program::RawTracePoint(program)) => program.attach(tracepoint_of(name)).map(drop),
            _ => Err(ProgramError::UnexpectedProgramType),
        }
        .map_err(|error| refusal(name, error.into()))?;
        self.attached.push(name);
        Ok(())
    }

    /// Likewise, but [`Self::detach`] leaves it attached for as long as any process has the link.
    pub fn attach_apart(&mut self, name: &'static str) -> Result<OwnedFd> {
        let link = bpf::attach_raw(self.fd(name)?, &CString::new(tracepoint_of(name))?)
            .map_err(|error| refusal(name, error.into()))?;
        self.attached.push(name);
        Ok(link)
    }

    /// Likewise, for a raw tracepoint that only some kernels have.
    pub fn attach_if_present(&mut self, name: &'static str, tracepoint: &str) -> Result<()> {
        let program: &mut RawTracePoint =
            self.object.program_mut(name).with_context(|| missing(name))?.try_into()?;
        match program.attach(tracepoint) {
            Ok(_) => self.attached.push(name),
            Err(ProgramError::SyscallError(error))
                if error.io_error.kind() == std::io::ErrorKind::NotFound => {}
            Err(error) => return Err(refusal(name, error.into())),
        }
        Ok(())
    }

    /// Detaches all programs, and returns those that the kernel ever skipped, with the count.
    pub fn detach(&mut self) -> Result<Vec<(&'static str, u64)>> {
        let mut skipped = Vec::new();
        for name in std::mem::take(&mut self.attached).into_iter().rev() {
            let misses = bpf::recursion_misses(self.fd(name)?)?;
            skipped.extend((misses != 0).then_some((name, misses)));
            match self.object.program_mut(name) {
                Some(Program::BtfTracePoint(program)) => program.unload()?,
                Some(Program::RawTracePoint(program)) => program.unload()?,
                _ => {}
            }
        }
        Ok(skipped)
    }

    /// Runs a program that is attached to nothing: on that CPU, or else in the calling thread.
    pub fn run(&self, name: &str, given: &[u64], cpu: Option<u32>) -> Result<u32> {
        let program: &RawTracePoint =
            self.object.program(name).with_context(|| missing(name))?.try_into()?;
        let mut args = [0; 12];
        args[..given.len()].copy_from_slice(given);
        Ok(program.test_run(RawTracePointRunOptions { args, cpu })?.return_value)
    }

    pub fn fd(&self, name: &str) -> Result<BorrowedFd<'_>> {
        Ok(self.object.program(name).with_context(|| missing(name))?.fd()?.as_fd())
    }

    /// A map is taken only once the programs are loaded.
    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<M> {
        Ok(self.object.take_map(name).with_context(|| missing(name))?.try_into()?)
    }

    pub fn set_perf_event(&self, array: &str, cpu: u32, event: BorrowedFd<'_>) -> Result<()> {
        let Some(Map::PerfEventArray(map)) = self.object.map(array) else {
            return Err(anyhow!(missing(array)));
        };
        Ok(bpf::set_perf_event(map.fd().as_fd(), cpu, event)?)
    }

    /// Passes on what the programs have logged.
    pub fn flush_log(&mut self) {
        if let Some(log) = &mut self.log {
            log.flush();
        }
    }
}

pub struct Loader(EbpfLoader<'static>);

impl Loader {
    /// aya's only constructor parses all the kernel's types, which would double the tracer's start, for
    /// relocations that Rust does not have. It does without if it cannot open their file. So no other
    /// thread may be opening one.
    pub fn new() -> Result<Self> {
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..limit })?;
        let loader = EbpfLoader::new();
        setrlimit(Resource::Nofile, limit)?;
        Ok(Self(loader))
    }
}

/// Another handle on the same map.
pub fn copy(map: &MapData) -> Result<MapData> {
    Ok(MapData::from_fd(map.fd().as_fd().try_clone_to_owned()?)?)
}

/// The kernel's types take megabytes and milliseconds, and only some programs need them.
fn load(name: &str, program: &mut Program, types: &OnceLock<Result<Btf, BtfError>>) -> Result<()> {
    let types = || types.get_or_init(Btf::from_sys_fs).as_ref().map_err(|error| anyhow!("{error}"));
    match program {
        Program::BtfTracePoint(program) => program.load(name, types()?),
        Program::Iter(program) => program.load("task", types()?),
        Program::RawTracePoint(program) => program.load(),
        Program::PerfEvent(program) => program.load(),
        _ => Err(ProgramError::UnexpectedProgramType),
    }
    .map_err(|error| refusal(name, error.into()))?;
    if log::log_enabled!(log::Level::Debug) {
        let checked = program.info()?.verified_instruction_count().unwrap_or(0);
        log::debug!("the verifier accepted {name} after {checked} instructions");
    }
    Ok(())
}

fn tracepoint_of(program: &str) -> &str {
    program.trim_start_matches("full_").trim_start_matches("stack_")
}

fn missing(name: &str) -> String {
    format!("the eBPF object has no {name}")
}
