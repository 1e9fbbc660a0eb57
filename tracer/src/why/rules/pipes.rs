//! A full pipe is a stall. An empty one is, if another process is feeding it too slowly.

use super::Wait;
use crate::syscall::capture::Outcome;
use crate::syscall::decode::Direction;
use crate::trace::Activity;
use crate::why::cause::{Cause, Judgement};

pub fn judge(wait: &Wait<'_>) -> Option<Judgement> {
    let awaited = wait.awaited.filter(|awaited| awaited.file.file_type() == libc::S_IFIFO)?;
    match awaited.direction {
        Direction::Out => Some(Judgement::Stall(Cause::PipeFull)),
        Direction::In => {
            let writer =
                wait.why.busy_waker().filter(|writer| writer.thread.pid != wait.call.thread.pid)?;
            let has_data = matches!(wait.call.invocation.outcome, Outcome::Returned(1..));
            let is_flowing =
                awaited.conversation.is_some_and(|conversation| conversation.received_at != 0);
            let is_at_work = matches!(writer.meanwhile, Some(Activity::Computing(_)));
            (has_data && (is_flowing || is_at_work)).then_some(Judgement::Stall(Cause::PipeEmpty))
        }
        Direction::Neither => None,
    }
}
