//! The lines of `--context`: a thread's calls just before one that is shown.

use anyhow::Result;

use super::Text;
use crate::output::sink::Sink;
use crate::trace::Call;

/// Not all that the kernel side takes for slow requests are any, so their lines must not pile up.
const MAX_WAITING: usize = 4096;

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

    /// The line of a request comes later than its calls, which wait for it.
    pub(super) fn context_of_other(
        &mut self,
        calls: &[Call<'_>],
        socket: Option<u32>,
        sink: &mut Sink,
    ) -> Result<()> {
        let Some(first) = calls.first() else { return Ok(()) };
        sink.select(Some(first.thread.tid))?;
        self.interrupt(sink);
        let start = sink.buffer.len();
        let folded = self.folded.remove(&first.thread.tid).unwrap_or_default();
        let excess = (folded.len() + calls.len()).saturating_sub(self.style.context);
        sink.buffer.extend(folded.into_iter().skip(excess).flatten());
        calls.iter().try_for_each(|earlier| self.call(earlier, sink))?;
        if let Some(socket) = socket {
            if self.request_contexts.len() == MAX_WAITING {
                self.request_contexts.clear();
            }
            self.request_contexts.insert(socket, sink.buffer.split_off(start));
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
