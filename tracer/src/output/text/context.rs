//! The lines of `--context`: a thread's calls just before one that is shown.

use anyhow::Result;

use super::Text;
use crate::output::sink::Sink;
use crate::trace::Call;

impl Text {
    /// Takes an idle wait that is not shown. It is context for its thread's next call, as are its own.
    pub fn fold(&mut self, call: &Call<'_>, sink: &mut Sink) -> Result<()> {
        if self.style.context == 0 {
            return Ok(());
        }
        for hidden in call.context.iter().chain([call]) {
            sink.select(Some(call.thread.tid))?;
            let start = sink.buffer.len();
            self.call(hidden, sink)?;
            let lines = self.folded.entry(call.thread.tid).or_default();
            lines.push_back(sink.buffer.split_off(start));
            lines.drain(..lines.len().saturating_sub(self.style.context));
        }
        Ok(())
    }

    pub(super) fn context(&mut self, call: &Call<'_>, sink: &mut Sink) -> Result<()> {
        if self.style.context != 0
            && let Some(lines) = self.folded.remove(&call.thread.tid)
        {
            let excess = (lines.len() + call.context.len()).saturating_sub(self.style.context);
            sink.select(Some(call.thread.tid))?;
            sink.buffer.extend(lines.into_iter().skip(excess).flatten());
        }
        call.context.iter().try_for_each(|earlier| self.call(earlier, sink))
    }
}
