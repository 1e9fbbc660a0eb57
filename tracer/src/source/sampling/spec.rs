//! The syntax of `--event`, which is perf's: `NAME[:MODIFIERS]` or `NAME/TERM,…/[MODIFIERS]`.
//!
//! Nothing here looks at the machine.

use std::str::FromStr;

use clap::ValueEnum;
use perf_event_open_sys::bindings as abi;

use crate::base::human;
use crate::format::perf::{BranchKind, event_names};

/// A stack copy's size and the rest of its sample must fit the 16 bits of a record's size.
const MAX_STACK_BYTES: u64 = 60 << 10;
const MAX_SPEC_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    /// As it was typed, except that a breakpoint's length is always a term.
    pub text: String,
    /// What its samples are shown as.
    pub name: String,
    pub source: Source,
    pub rate: Option<Rate>,
    pub stack: Unwinding,
    pub stack_bytes: Option<u32>,
    pub registers: bool,
    pub branches: Option<BranchKind>,
    pub modifiers: Modifiers,
    /// The terms that only a PMU can know.
    pub terms: Vec<(String, Option<u64>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    Numbered {
        kind: u32,
        config: u64,
    },
    Tracepoint {
        system: String,
        name: String,
    },
    Breakpoint {
        address: u64,
        /// `HW_BREAKPOINT_*`.
        access: u32,
        len: Option<u64>,
    },
    /// A PMU, or an event that one of them names.
    #[default]
    Sysfs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    Frequency(u64),
    Period(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Unwinding {
    #[default]
    None,
    Fp,
    Dwarf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub user: bool,
    pub kernel: bool,
    pub precision: u8,
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_SPEC_BYTES || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("an event is at most {MAX_SPEC_BYTES} ASCII characters, unspaced"));
        }
        let mut spec = Self { text: text.to_owned(), ..Self::default() };
        let (head, terms, modifiers) = match text.split_once('/') {
            // perf's `mem:ADDRESS/LENGTH:ACCESS` has a single slash.
            Some((head, rest)) if head.starts_with("mem:") && !rest.contains('/') => {
                let (len, access) = rest.split_once(':').unwrap_or((rest, "rw"));
                return format!("{head}:{access}/len={len}/").parse();
            }
            Some((head, rest)) => {
                let (terms, modifiers) = rest.split_once('/').ok_or_else(|| {
                    format!("the terms must end with a slash, as in {head}/{rest}/")
                })?;
                (head, terms, modifiers.trim_start_matches(':'))
            }
            None => (text, "", ""),
        };
        spec.head(head)?;
        spec.modify(modifiers)?;
        terms.split(',').filter(|term| !term.is_empty()).try_for_each(|term| spec.term(term))?;
        if spec.stack_bytes.is_some() && spec.stack != Unwinding::Dwarf {
            return Err("stack-size is the size of the copy for stack=dwarf: add that".into());
        }
        Ok(spec)
    }
}

impl Spec {
    /// The name without modifiers and terms.
    pub fn head_name(&self) -> &str {
        self.text.split([':', '/']).next().unwrap_or_default()
    }

    fn head(&mut self, head: &str) -> Result<(), String> {
        let (first, rest) = head.split_once(':').unwrap_or((head, ""));
        if first.is_empty() || head.contains([',', '{', '*']) || first.starts_with('.') {
            return Err("give one event, such as cpu-clock/freq=999/, to each --event".into());
        }
        let raw = first.strip_prefix('r').map(|digits| digits.trim_start_matches("0x"));
        let raw = raw.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let raw = raw.map(|config| (abi::PERF_TYPE_RAW, config));
        self.name = first.to_owned();
        if let Some((kind, config)) = event_names::find(first).or(raw) {
            self.source = Source::Numbered { kind, config };
            return self.modify(rest);
        }
        if rest.chars().all(|letter| "ukp".contains(letter)) {
            return self.modify(rest);
        }
        let (second, third) = rest.split_once(':').unwrap_or((rest, ""));
        self.name = format!("{first}:{second}");
        if first != "mem" {
            self.source = Source::Tracepoint { system: first.into(), name: second.into() };
            return self.modify(third);
        }
        let (access, modifiers) = third.split_once(':').unwrap_or((third, ""));
        let access = match access {
            "r" => abi::HW_BREAKPOINT_R,
            "w" => abi::HW_BREAKPOINT_W,
            "rw" | "" => abi::HW_BREAKPOINT_RW,
            "x" => abi::HW_BREAKPOINT_X,
            _ => return Err("a breakpoint's access is r, w, rw or x".into()),
        };
        let address = number(second).ok_or("a breakpoint is like mem:0x601040:w")?;
        self.source = Source::Breakpoint { address, access, len: None };
        self.modify(modifiers)
    }

    fn modify(&mut self, letters: &str) -> Result<(), String> {
        for letter in letters.chars() {
            match letter {
                'u' => self.modifiers.user = true,
                'k' => self.modifiers.kernel = true,
                'p' if self.modifiers.precision < 3 => self.modifiers.precision += 1,
                _ => {
                    return Err(format!("the modifiers are u, k and up to three p, not {letters}"));
                }
            }
        }
        Ok(())
    }

    fn term(&mut self, term: &str) -> Result<(), String> {
        let (key, value) = term.split_once('=').map_or((term, None), |(key, it)| (key, Some(it)));
        let (text, numeric) = (value.unwrap_or_default(), value.and_then(number));
        let count = || {
            let count = numeric.filter(|count| (1..1 << 63).contains(count));
            count.ok_or_else(|| format!("{key} takes a number above 0, as in {key}=1000"))
        };
        match (key, &mut self.source) {
            ("freq" | "period", _) if self.rate.is_some() => {
                return Err("give either freq or period, once".into());
            }
            ("freq", _) => self.rate = Some(Rate::Frequency(count()?)),
            ("period", _) => self.rate = Some(Rate::Period(count()?)),
            ("stack", _) => {
                self.stack =
                    Unwinding::from_str(text, false).map_err(|_| "stack is none, fp or dwarf")?;
            }
            ("stack-size", _) => {
                let bytes = human::size(text).filter(|bytes| (1..=MAX_STACK_BYTES).contains(bytes));
                let bytes = bytes.ok_or("stack-size is at most 60K")?;
                self.stack_bytes = Some(bytes.next_multiple_of(8) as u32);
            }
            ("regs", _) if matches!(value, None | Some("0" | "1")) => self.registers = text != "0",
            ("regs", _) => return Err("regs takes no value: it adds all general registers".into()),
            // Intel PT has a bit of this name.
            ("branch", Source::Sysfs) if numeric.is_some() => {
                self.terms.push((key.into(), numeric))
            }
            ("branch", _) => {
                let kind = BranchKind::from_str(text, false);
                self.branches =
                    Some(kind.map_err(|_| "branch is any, call, ret, ind_call or cond")?);
            }
            ("name", _) if !text.is_empty() => self.name = text.to_owned(),
            ("len", Source::Breakpoint { len, .. }) => *len = Some(count()?),
            (_, Source::Sysfs) if value.is_none() || numeric.is_some() => {
                self.terms.push((key.into(), numeric));
            }
            (_, Source::Sysfs) => return Err(format!("{key} takes a number, not {text}")),
            _ => {
                return Err(format!(
                    "{} has no term {key}: it takes freq, period, stack, stack-size, regs, branch \
                     and name",
                    self.name
                ));
            }
        }
        Ok(())
    }
}

/// Decimal, or hexadecimal after `0x`.
pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
