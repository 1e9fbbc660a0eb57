//! The stage of `--why` and `--stuck`: events go in, and reach the views with what was made of them.

use std::rc::Rc;

use anyhow::Result;

use crate::output::Views;
use crate::syscall::selection::Explain;
use crate::trace::Event;
use crate::why::{Analysis, Cause, Options};

pub struct Judge {
    explain: Explain,
    /// Until it has given its report.
    analysis: Option<Analysis>,
}

impl Judge {
    pub fn new(explain: Explain, options: Options) -> Self {
        Self { explain, analysis: Some(Analysis::new(options)) }
    }

    pub fn pass(&mut self, event: &Event<'_>, views: &mut Views) -> Result<()> {
        let verdict = self.analysis.as_mut().and_then(|analysis| analysis.judge(event));
        if self.explain == Explain::Stuck && matches!(event, Event::Gap(_)) {
            return Ok(());
        }
        if let (Event::Tick(_) | Event::Closing(_), Some(analysis)) = (event, &mut self.analysis) {
            while let Some(slow) = analysis.next_slow_request() {
                views.request(&slow)?;
            }
        }
        if !matches!(event, Event::Observed(_) | Event::Peer(_)) {
            views.observe(event, verdict.as_ref())?;
        }
        if let Event::Closing(_) = event
            && let Some(analysis) = self.analysis.take()
        {
            let mut report = analysis.report();
            if self.explain == Explain::Stuck {
                report.findings.retain(|finding| finding.cause == Cause::Deadlock);
                report.idle.clear();
                report.conclusion = None;
            }
            views.conclude(&Rc::new(report))?;
        }
        Ok(())
    }
}
