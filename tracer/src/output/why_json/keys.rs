//! The objects inside the lines of `--why`: a span's `why`, a task, a peer, an example and a hop.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::output::json::{Address, is_false};
use crate::stack::{Frame, Stack};
use crate::syscall;
use crate::syscall::decode::json::Text;
use crate::trace::{Hot, Thread, Waker, Why};
use crate::why::{Activity, Culprit, Diagnosis, Example, Hop, Peer, Verdict};

pub fn text(text: &str) -> Text<'_> {
    Text(text.as_bytes())
}

pub fn cause(diagnosis: &Diagnosis) -> &'static str {
    diagnosis.cause.row().name
}

fn frames(stack: &Stack) -> &[Frame] {
    &stack.frames
}

fn is_cut(stack: Option<&Arc<Stack>>) -> bool {
    stack.is_some_and(|stack| stack.cut.is_some())
}

fn is_hot_cut(hot: Option<&Hot>) -> bool {
    hot.is_some_and(|hot| is_cut(hot.kernel.as_ref()) || is_cut(hot.user.as_ref()))
}

fn hot_frames(hot: &Hot) -> Vec<&Frame> {
    [&hot.kernel, &hot.user].into_iter().flatten().flat_map(|stack| &stack.frames).collect()
}

/// A task outside the tracer's pid namespace has only a name.
#[derive(Serialize)]
pub struct TaskKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<u32>,
    #[serde(serialize_with = "name_of")]
    comm: Thread,
}

fn name_of<S: Serializer>(thread: &Thread, serializer: S) -> Result<S::Ok, S::Error> {
    Text(thread.comm.as_bytes()).serialize(serializer)
}

impl From<Thread> for TaskKeys {
    fn from(thread: Thread) -> Self {
        let known = |id: u32| (id != 0).then_some(id);
        Self { pid: known(thread.pid.0), tid: known(thread.tid.0), comm: thread }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum WakerKeys<'a> {
    Task {
        #[serde(flatten)]
        thread: TaskKeys,
        #[serde(skip_serializing_if = "Option::is_none")]
        stack: Option<&'a [Frame]>,
        #[serde(skip_serializing_if = "is_false")]
        stack_cut: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        meanwhile: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        hot_stack: Option<Vec<&'a Frame>>,
        #[serde(skip_serializing_if = "is_false")]
        hot_stack_cut: bool,
    },
    Timer,
    Irq,
    Softirq,
}

impl<'a> WakerKeys<'a> {
    pub fn of_culprit(culprit: &'a Culprit) -> Self {
        Self::task(culprit.thread, culprit.stack.as_deref(), culprit.meanwhile.as_ref())
    }

    fn new(waker: &'a Waker, verdict: Option<&'a Verdict>) -> Self {
        match waker {
            Waker::Task(task) => {
                let activity = verdict.and_then(|it| it.waker.as_ref()?.meanwhile.as_ref());
                Self::task(task.thread, task.stack.as_deref(), activity)
            }
            Waker::Timer => Self::Timer,
            Waker::Irq => Self::Irq,
            Waker::Softirq => Self::Softirq,
        }
    }

    fn task(thread: Thread, stack: Option<&'a Stack>, activity: Option<&'a Activity>) -> Self {
        let meanwhile = activity.map(|activity| match *activity {
            Activity::Computing(_) => "computing".to_owned(),
            Activity::HeldUp => "held_up".to_owned(),
            Activity::Calling(abi, number) => syscall::name(abi, number).to_string(),
        });
        let hot = match activity {
            Some(Activity::Computing(hot)) => hot.as_ref(),
            _ => None,
        };
        Self::Task {
            thread: thread.into(),
            stack: stack.map(frames),
            stack_cut: stack.is_some_and(|stack| stack.cut.is_some()),
            meanwhile,
            hot_stack: hot.map(hot_frames),
            hot_stack_cut: is_hot_cut(hot),
        }
    }
}

#[derive(Serialize)]
struct PeerKeys {
    #[serde(flatten)]
    process: Option<TaskKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
}

impl PeerKeys {
    fn new(peer: &Peer) -> Self {
        let address = peer.address.map(|address| address.to_string());
        Self { process: peer.process.map(TaskKeys::from), address }
    }
}

#[derive(Serialize)]
pub struct WhyKeys<'a> {
    running_ns: u64,
    sleeping_ns: u64,
    disk_ns: u64,
    runqueue_ns: u64,
    stopped_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    throttled_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel_stack: Option<&'a [Frame]>,
    #[serde(skip_serializing_if = "is_false")]
    kernel_stack_cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hot_stack: Option<Vec<&'a Frame>>,
    #[serde(skip_serializing_if = "is_false")]
    hot_stack_cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    waker: Option<WakerKeys<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wake_lost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_waker: Option<WakerKeys<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ran_instead: Option<TaskKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<PeerKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lock_holder: Option<TaskKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idle: Option<&'static str>,
}

impl<'a> WhyKeys<'a> {
    pub fn new(why: &'a Why, verdict: Option<&'a Verdict>) -> Self {
        let times = &why.times;
        Self {
            running_ns: times.running,
            sleeping_ns: times.sleeping,
            disk_ns: times.disk,
            runqueue_ns: times.runqueue,
            stopped_ns: times.stopped,
            throttled_ns: (times.throttled != 0).then_some(times.throttled),
            kernel_stack: why.kernel_stack().map(|stack| frames(stack)),
            kernel_stack_cut: is_cut(why.kernel_stack()),
            hot_stack: why.hot.as_ref().map(hot_frames),
            hot_stack_cut: is_hot_cut(why.hot.as_ref()),
            waker: why.waker.as_ref().map(|waker| WakerKeys::new(waker, verdict)),
            wake_lost: verdict.is_some_and(|it| it.lacks_wake),
            first_waker: verdict.and_then(|it| it.first_waker.as_ref()).map(WakerKeys::of_culprit),
            ran_instead: why.ran_instead.map(TaskKeys::from),
            peer: verdict.and_then(|it| it.peer.as_ref()).map(PeerKeys::new),
            lock_holder: verdict.and_then(|it| it.lock_holder).map(TaskKeys::from),
            cause: verdict.and_then(|it| it.diagnosis.as_deref()).map(cause),
            idle: verdict.and_then(|it| it.idle).map(|idle| idle.reason()),
        }
    }
}

#[derive(Serialize)]
pub struct ExampleKeys<'a> {
    #[serde(flatten)]
    thread: TaskKeys,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<PeerKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    futex: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lock_holder: Option<TaskKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<&'a [Frame]>,
    #[serde(skip_serializing_if = "is_false")]
    stack_cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel_stack: Option<&'a [Frame]>,
    #[serde(skip_serializing_if = "is_false")]
    kernel_stack_cut: bool,
}

impl<'a> ExampleKeys<'a> {
    pub fn new(example: &'a Example) -> Self {
        Self {
            thread: example.thread.into(),
            call: example.call.map(|(abi, number)| syscall::name(abi, number).to_string()),
            file: example.file.as_deref().map(Text),
            peer: example.peer.as_ref().map(PeerKeys::new),
            request: example.request.as_deref().map(Text),
            futex: example.futex.map(Address),
            lock_holder: example.lock_holder.map(TaskKeys::from),
            stack: example.stack.as_deref().map(frames),
            stack_cut: is_cut(example.stack.as_ref()),
            kernel_stack: example.why.kernel_stack().map(|stack| frames(stack)),
            kernel_stack_cut: is_cut(example.why.kernel_stack()),
        }
    }
}

#[derive(Serialize)]
pub struct HopKeys<'a> {
    #[serde(flatten, serialize_with = "keys_of")]
    span: Example,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    serving: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Text<'a>>,
    #[serde(skip_serializing_if = "is_false")]
    queued: bool,
    #[serde(skip_serializing_if = "is_false")]
    inferred: bool,
    total_ns: u64,
}

fn keys_of<S: Serializer>(example: &Example, serializer: S) -> Result<S::Ok, S::Error> {
    ExampleKeys::new(example).serialize(serializer)
}

impl<'a> HopKeys<'a> {
    pub fn new(hop: &'a Hop, has_stacks: bool) -> Self {
        // A hop's `request` is a name, in place of the bytes that were sent.
        let mut span = Example { request: None, ..hop.to_example() };
        if !has_stacks {
            span.stack = None;
            span.why = Why::default();
        }
        Self {
            span,
            kind: hop.cause().name(),
            cause: hop.diagnosis.as_deref().map(cause),
            command: hop.command.as_ref().map(|command| text(&command.text)),
            request: hop.request.as_ref().map(|request| text(&request.name)),
            serving: hop.serving.as_deref().map(text),
            after: (hop.example.as_ref())
                .and_then(|it| it.after.as_deref().or(it.failed.as_ref().map(|it| &*it.name)))
                .map(text),
            queued: hop.is_queue,
            inferred: hop.is_inferred,
            total_ns: hop.total_ns,
        }
    }
}
