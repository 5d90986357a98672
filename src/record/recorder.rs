//! The recordings of one function, and the choice between running it and replaying.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::compare::check_same;
use super::instance::Instance;
use super::program::Program;
use super::recording::{Form, Recording};
use crate::error::{bail, named};
use crate::graph::trace::{self, Origin, Trace};
use crate::graph::{Queue, check_can_wait, recording_refused};
use crate::tensor::layout::{Dims, Tuple};
use crate::{DType, Device, Error, ErrorKind, Result, Tensor, runtime};

const NAME: &str = "record";
/// The one that was used longest ago makes way for another.
const MOST_RECORDINGS: usize = 8;

/// What tells one recording from another.
struct Signature {
    /// The caller's own part, such as the names of keywords.
    label: String,
    arguments: Vec<(Dims<usize>, DType, Device)>,
}

impl Signature {
    fn fits(&self, label: &str, arguments: &[&Tensor]) -> bool {
        let own = self.arguments.iter().map(|(shape, dtype, device)| (&shape[..], *dtype, *device));
        self.label == label && own.eq(arguments.iter().map(|x| (x.shape(), x.dtype(), x.device())))
    }
}

enum State {
    Seen(Box<Recording>),
    Ready(Arc<Replayable>),
}

struct Replayable {
    program: Arc<Program>,
    /// The instances that no thread is replaying.
    idle: Mutex<Vec<Instance>>,
}

/// Locks are held only to look something up, and nothing that holds tensors is dropped under one.
#[derive(Default)]
pub(crate) struct Recorder {
    /// The latest to be used is last.
    recordings: Mutex<Vec<(Signature, State)>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A queue for each GPU of `devices`, which this opens.
fn queues_for(
    devices: impl Iterator<Item = Device>,
    arguments: &[&Tensor],
) -> Result<SmallVec<[Queue; 2]>> {
    let queue_on = |device| {
        runtime::open(device)?;
        let here: Dims<_> = arguments.iter().copied().filter(|x| x.device() == device).collect();
        check_can_wait(device, &here).map_err(|error| match error.kind() {
            ErrorKind::InvalidArgument => recording_refused(),
            _ => error,
        })?;
        Queue::open(device, here.iter().copied())
    };
    devices.filter(|&device| device != Device::CPU).map(queue_on).collect()
}

/// The right to replay a recording once, with an instance that no other thread has.
pub(crate) struct Replay {
    source: Arc<Replayable>,
    instance: Option<Instance>,
}

impl Replay {
    /// The arguments are those that it was found for.
    pub fn run(&mut self, arguments: &[&Tensor]) -> Result<(Vec<Tensor>, Form)> {
        let program = &self.source.program;
        let queues = named(NAME, || {
            program.sharing.check(&program.recording.memories, arguments)?;
            queues_for(program.devices.iter().copied(), arguments)
        })?;
        let instance = match &mut self.instance {
            Some(instance) => instance,
            none => none.insert(named(NAME, || Instance::new(Arc::clone(program)))?),
        };
        Ok((instance.replay(arguments, &queues)?, program.recording.form))
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        locked(&self.source.idle).extend(self.instance.take());
    }
}

impl Recorder {
    /// `None` unless there is a recording for such arguments that is ready.
    pub fn find(&self, label: &str, arguments: &[&Tensor]) -> Option<Replay> {
        let mut recordings = locked(&self.recordings);
        let at = recordings.iter().rposition(|(signature, _)| signature.fits(label, arguments))?;
        recordings[at..].rotate_left(1);
        let Some((_, State::Ready(source))) = recordings.last() else { return None };
        Some(Replay { source: Arc::clone(source), instance: locked(&source.idle).pop() })
    }

    fn take(&self, label: &str, arguments: &[&Tensor]) -> Option<State> {
        let mut recordings = locked(&self.recordings);
        let at = recordings.iter().position(|(signature, _)| signature.fits(label, arguments))?;
        Some(recordings.remove(at).1)
    }

    fn put(&self, label: &str, arguments: &[&Tensor], state: State) {
        let shapes = arguments.iter().map(|x| (x.shape().into(), x.dtype(), x.device())).collect();
        let mut recordings = locked(&self.recordings);
        // Another thread may have recorded the same meanwhile.
        let same = recordings.iter().position(|(signature, _)| signature.fits(label, arguments));
        let oldest = (recordings.len() == MOST_RECORDINGS).then_some(0);
        let dropped = same.or(oldest).map(|at| recordings.remove(at));
        recordings.push((Signature { label: label.into(), arguments: shapes }, state));
        drop(recordings);
        drop(dropped);
    }

    /// Runs `function` on copies of the arguments, and learns from what it does. `collect_garbage` frees
    /// any tensors that nothing can reach. No other function is being recorded on this thread.
    pub fn run<E: From<Error>>(
        &self,
        label: &str,
        arguments: &[&Tensor],
        function: impl FnOnce(&[Tensor]) -> Result<(Vec<Tensor>, Form), E>,
        collect_garbage: impl FnOnce(),
    ) -> Result<(Vec<Tensor>, Form), E> {
        let copy = |tensor: &Tensor| named(NAME, || tensor.copy_as(tensor.dtype(), None));
        named(NAME, || queues_for(arguments.iter().map(|x| x.device()), arguments))?;
        let copies: Vec<_> = arguments.iter().copied().map(copy).collect::<Result<_>>()?;
        let (returned, mut trace) = trace::of(&copies, || function(&copies));
        let (returned, form) = returned?;
        let views = returned.iter().map(|result| trace.view_of(result)).collect();
        let Trace { memories, steps, failure, .. } = trace;
        if let Some(failure) = failure {
            let context =
                "record: the function went on after an op failed, which a replay cannot do";
            return Err(failure.within(context).into());
        }
        let recording = Recording::new(memories, steps, arguments.len(), (views, form));
        let sharing = recording.sharing();
        named(NAME, || sharing.check(&recording.memories, arguments))?;
        let results = returned.iter().map(copy).collect::<Result<_>>()?;
        sharing.write_back(arguments, &copies)?;
        drop((returned, copies));
        named(NAME, || self.learn(label, arguments, recording, collect_garbage))?;
        Ok((results, form))
    }

    fn learn(
        &self,
        label: &str,
        arguments: &[&Tensor],
        recording: Recording,
        collect_garbage: impl FnOnce(),
    ) -> Result<()> {
        let (state, verdict) = match self.take(label, arguments) {
            None => (State::Seen(Box::new(recording)), Ok(())),
            Some(State::Seen(first)) => {
                match check_same(&first, &recording)
                    .and_then(|()| check_none_kept(&recording, collect_garbage))
                {
                    Ok(()) => {
                        let program = Arc::new(Program::new(recording)?);
                        (
                            State::Ready(Arc::new(Replayable { program, idle: Mutex::default() })),
                            Ok(()),
                        )
                    }
                    // The first call may have done something once, such as filling a table.
                    Err(error) => (State::Seen(Box::new(recording)), Err(error)),
                }
            }
            Some(ready) => (ready, Ok(())),
        };
        self.put(label, arguments, state);
        verdict
    }
}

/// Fails if the function has stored a tensor that it made, which its replays would not bring up to date.
fn check_none_kept(recording: &Recording, collect_garbage: impl FnOnce()) -> Result<()> {
    let is_alive = |memory: &trace::Memory| matches!(&memory.origin, Origin::Temporary { watch, .. } if watch.is_alive());
    if recording.memories.iter().any(is_alive) {
        collect_garbage();
        // An upload holds its source until it is seen to be done.
        let mut uploads: Vec<_> = recording.steps.iter().map(|step| step.device).collect();
        uploads.sort();
        uploads.dedup();
        uploads.into_iter().try_for_each(runtime::synchronize)?;
    }
    let Some(kept) = recording.memories.iter().position(is_alive) else { return Ok(()) };
    let mut made =
        recording.steps.iter().flat_map(|step| step.writes().map(move |view| (step, view)));
    let what = match made.find(|(_, view)| view.memory == kept) {
        _ if kept < recording.arguments => format!("argument {}", kept + 1),
        Some((step, view)) => {
            format!("the {} {} that {} made", view.dtype, Tuple(&view.layout.shape), step.name())
        }
        None => "a tensor that it made".into(),
    };
    bail!(
        InvalidArgument,
        "the function stores {what}, which its replays would not bring up to date; return it, or write it to a \
        tensor that was made outside"
    )
}
