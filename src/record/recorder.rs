//! The recordings of one function, and the choice between running it and replaying.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::compare::check_same;
use super::instance::Instance;
use super::program::Program;
use super::recording::{Form, Outcome, Recording};
use super::state::{check_none_kept, check_untouched};
use crate::error::named;
use crate::graph::trace::{self, Trace};
use crate::graph::{Queue, check_can_wait, recording_refused};
use crate::tensor::layout::Dims;
use crate::{DType, Device, Error, ErrorKind, Result, Tensor, runtime};

const NAME: &str = "record";
/// So many recordings are kept ready, and as many first calls. The one that was used longest ago makes way.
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
    Seen(Arc<Recording>),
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
    pub fn run(&mut self, arguments: &[&Tensor]) -> Result<Outcome> {
        let program = &self.source.program;
        let queues = named(NAME, || {
            program.sharing.check(&program.recording.memories, arguments)?;
            queues_for(program.devices.iter().copied(), arguments)
        })?;
        let instance = match &mut self.instance {
            Some(instance) => instance,
            none => none.insert(named(NAME, || Instance::new(Arc::clone(program)))?),
        };
        instance.replay(arguments, &queues)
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

    fn first_call(&self, label: &str, arguments: &[&Tensor]) -> Option<Arc<Recording>> {
        match locked(&self.recordings)
            .iter()
            .find(|(signature, _)| signature.fits(label, arguments))?
        {
            (_, State::Seen(first)) => Some(Arc::clone(first)),
            (_, State::Ready(_)) => None,
        }
    }

    fn put(&self, label: &str, arguments: &[&Tensor], state: State) {
        let shapes = arguments.iter().map(|x| (x.shape().into(), x.dtype(), x.device())).collect();
        let (is_ready, mut dropped) =
            (|state: &State| matches!(state, State::Ready(_)), Vec::new());
        let mut recordings = locked(&self.recordings);
        if let Some(same) =
            recordings.iter().position(|(signature, _)| signature.fits(label, arguments))
        {
            // Another thread has been quicker.
            if is_ready(&recordings[same].1) {
                return;
            }
            dropped.push(recordings.remove(same));
        }
        let mut alike =
            (0..recordings.len()).filter(|&at| is_ready(&recordings[at].1) == is_ready(&state));
        if let Some(oldest) = alike.next().filter(|_| alike.count() + 1 == MOST_RECORDINGS) {
            dropped.push(recordings.remove(oldest));
        }
        recordings.push((Signature { label: label.into(), arguments: shapes }, state));
    }

    /// Runs `function` on copies of the arguments, and learns from what it does. `collect_garbage` frees
    /// any tensors that nothing can reach. No other function is being recorded on this thread.
    pub fn run<E: From<Error>>(
        &self,
        label: &str,
        arguments: &[&Tensor],
        function: impl FnOnce(&[Tensor]) -> Result<(Vec<Tensor>, Form), E>,
        collect_garbage: impl FnOnce(),
    ) -> Result<Outcome, E> {
        let copy = |tensor: &Tensor| named(NAME, || tensor.copy_as(tensor.dtype(), None));
        named(NAME, || queues_for(arguments.iter().map(|x| x.device()), arguments))?;
        let copies: Vec<_> = arguments.iter().copied().map(copy).collect::<Result<_>>()?;
        let first = self.first_call(label, arguments);
        let before = first.as_ref().map(|first| first.small_held_values());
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
        let written = sharing.write_back(arguments, &copies)?;
        drop((returned, copies));
        let verdict = first.as_ref().zip(before).map(|(first, before)| {
            check_same(first, &recording)?;
            check_untouched(first, &before)?;
            check_none_kept(&recording, collect_garbage)
        });
        let state = match verdict {
            Some(Ok(())) => {
                let program = Arc::new(named(NAME, || Program::new(recording))?);
                State::Ready(Arc::new(Replayable { program, idle: Mutex::default() }))
            }
            // After an error too, since the first call may have done something once, such as filling a table.
            _ => State::Seen(Arc::new(recording)),
        };
        self.put(label, arguments, state);
        named(NAME, || verdict.transpose())?;
        Ok(Outcome { results, form, written })
    }
}
