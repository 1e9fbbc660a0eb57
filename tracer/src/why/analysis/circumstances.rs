//! Adds to a finding what the whole trace showed of the thread at the end of its chain.

use tracer_ebpf::uring::{IO_URING_ENTER, opcode_of};

use crate::format::payload::Placement;
use crate::syscall::{CallKind, call_kind};
use crate::why::cause::{Cause, Idle, Label};
use crate::why::graph::Graph;
use crate::why::report::{Circumstance, Finding, Subject};

/// So many for one piece of work are a loop.
const LOOP_SLEEPS: u64 = 3;
const MANY_OPERATIONS: u64 = 1000;

pub fn of(finding: &Finding, graph: &Graph) -> Option<Circumstance> {
    let last = finding.chain.last()?;
    let sleeps = match finding.subject {
        Subject::Request { trips, .. } => trips,
        _ => finding.count,
    };
    let is_woken = last.example.as_ref().is_some_and(|it| it.why.waking_task().is_some());
    let number = last.call.map(|(_, number)| number);
    let operation = number.filter(|&it| opcode_of(it).is_some());
    let is_on_ring = operation.is_some() || number == Some(IO_URING_ENTER);
    let reads = |(abi, number)| matches!(call_kind(abi, number), CallKind::Receives(_));
    match last.cause() {
        _ if last.is_for_database_lock() && !is_woken => {
            let sessions = graph.open_transactions();
            (!sessions.is_empty()).then_some(Circumstance::OpenTransactions(sessions))
        }
        Cause::CpuWait => {
            let placement = graph.find(last.thread.tid)?.placement.clone();
            placement.filter(Placement::is_restricted).map(Circumstance::Placement)
        }
        _ if last.is_summed || (is_on_ring && last.diagnosis.is_none()) => {
            let operations = graph.operations.total(last.thread.pid, operation)?;
            (operations.count >= MANY_OPERATIONS && operations.total_ns >= finding.total_ns / 4)
                .then_some(Circumstance::Operations(operations))
        }
        Cause::InKernel if !last.call.is_some_and(reads) => None,
        Cause::Computing | Cause::InKernel => {
            graph.process_with(last.thread.pid)?.inputs.main().map(Circumstance::Input)
        }
        // A server that sleeps once for each of many requests is in no loop.
        _ if last.label == Label::Idle(Idle::Sleep)
            && sleeps >= LOOP_SLEEPS
            && !(last.is_peer && last.serves) =>
        {
            let of_shell = || {
                let parent = finding.lead_in.last().filter(|hop| hop.is_delegating());
                let shell = parent.or_else(|| {
                    finding.chain.iter().rfind(|hop| hop.label == Label::Idle(Idle::Child))
                })?;
                Some(Circumstance::CheckOfParent(
                    shell.thread,
                    graph.find(shell.thread.tid)?.check.clone()?,
                ))
            };
            let own = graph.find(last.thread.tid).and_then(|line| line.check.clone());
            own.map(Circumstance::Check).or_else(of_shell)
        }
        _ => None,
    }
}
