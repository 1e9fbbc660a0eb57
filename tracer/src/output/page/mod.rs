//! `--html`: one page that needs nothing else, of under 10 MB however long the run was.
//!
//! The page is a fixed template, style and script, and one JSON document. Nothing from a traced
//! process is anywhere but in that document.

mod digest;
mod document;
mod series;
mod slowest;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Write;
use std::rc::Rc;

use anyhow::{Context, Result};
use digest::Digest;
use document::{Document, embed};
use regex_lite::Regex;

use super::span::scope;
use super::{Config, View};
use crate::syscall::selection::Explain;
use crate::trace::Event;
use crate::why::{Report, Verdict};

const TEMPLATE: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
/// They become one module, so each comes after those that it imports.
const MODULES: [&str; 8] = [
    include_str!("assets/data.js"),
    include_str!("assets/dom.js"),
    include_str!("assets/findings.js"),
    include_str!("assets/heat.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/percentiles.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/main.js"),
];

pub struct Page {
    file: File,
    scope: Vec<String>,
    explain: Option<Explain>,
    no_stack: &'static str,
    digest: Digest,
    report: Option<Rc<Report>>,
}

impl Page {
    pub fn start(file: File, config: &Config) -> Box<dyn View> {
        let digest = Digest::new(config.decoding.clone(), config.shows_idle);
        let explain = config.explain.map(|(explain, _)| explain);
        Box::new(Self {
            file,
            scope: scope(config),
            explain,
            no_stack: config.advice.for_stack(),
            digest,
            report: None,
        })
    }
}

impl View for Page {
    fn observe(&mut self, event: &Event<'_>, verdict: Option<&Verdict>) -> Result<()> {
        self.digest.observe(event, verdict);
        Ok(())
    }

    fn conclude(&mut self, report: &Rc<Report>) -> Result<()> {
        self.report = Some(report.clone());
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let report = self.report.as_deref();
        let no_findings = no_findings(self.explain.zip(report));
        let page = assemble(&Document::new(
            &self.digest,
            report,
            &self.scope,
            &no_findings,
            self.no_stack,
        ))?;
        let written = self.file.write_all(page.as_bytes());
        written.context("cannot write the page: give --html a place with room")
    }
}

/// What stands in place of the findings if there are none.
fn no_findings(analysis: Option<(Explain, &Report)>) -> String {
    const HINT: &str = "Trace with --why to learn what was slow, and why.";
    match analysis {
        None => HINT.into(),
        Some((Explain::Stuck, _)) => format!("No deadlock was found. {HINT}"),
        Some((Explain::Why, report)) => report.conclusion.clone().unwrap_or_default().text,
    }
}

fn assemble(document: &Document) -> Result<String> {
    let modules = MODULES.join("\n");
    let script = Regex::new(r"(?m)^import [^;]*;\n")?.replace_all(&modules, "");
    let scripts = format!(
        "<script id=\"data\" type=\"application/json\">{}</script>\n\
         <script type=\"module\">\n{script}</script>",
        embed(document)?
    );
    let styled = TEMPLATE.replace("<!-- style -->", &format!("<style>\n{STYLE}</style>"));
    Ok(styled.replace("<!-- scripts -->", &scripts))
}
