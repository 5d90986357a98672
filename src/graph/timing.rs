//! Timing this thread's kernels and copies, for a profile.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::queue::Queue;
use crate::backend::Stopwatch;
use crate::bridge::Op;
use crate::error::bail;
use crate::runtime::Observer;
use crate::tensor::layout::Tuple;
use crate::{DType, Device, Result};

/// What ran.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    pub op: &'static str,
    /// For each tensor, the number of axes and then their sizes. Text would take longer to make than a small
    /// kernel to run.
    sizes: SmallVec<[usize; 12]>,
    /// How many of the first tensors are read, rather than written.
    read: usize,
}

impl Label {
    /// Each tensor is a shape, a dtype and whether it is written. Those that are read come first. The bytes of
    /// quantized weights are left out, since their shape is not the one that users know.
    pub fn new<'a>(
        op: &'static str,
        builtin: Option<Op>,
        tensors: impl Iterator<Item = (&'a [usize], DType, bool)>,
    ) -> Arc<Self> {
        let has_panels =
            matches!(builtin, Some(Op::QuantizedLinear | Op::Dequantize | Op::Linears));
        let (mut sizes, mut read) = (SmallVec::new(), 0);
        for (shape, _, is_written) in
            tensors.filter(|&(_, dtype, _)| !has_panels || dtype != DType::UInt8)
        {
            sizes.push(shape.len());
            sizes.extend_from_slice(shape);
            read += usize::from(!is_written);
        }
        Arc::new(Self { op, sizes, read })
    }

    pub fn shapes(&self) -> String {
        let (mut shapes, mut rest) = (Vec::new(), &self.sizes[..]);
        while let [axes, after @ ..] = rest {
            shapes.push(Tuple(&after[..*axes]).to_string());
            rest = &after[*axes..];
        }
        if self.read < shapes.len() {
            shapes.insert(self.read, "->".into());
        }
        shapes.join(" ")
    }
}

/// One kernel or copy. Its times are seconds since the timing began.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub label: Arc<Label>,
    pub device: Device,
    pub start: f64,
    pub end: f64,
}

/// The work on one device.
struct Track {
    device: Device,
    /// When the host asked for the first mark.
    began: Instant,
    stopwatch: Stopwatch,
    /// Each with the number of the mark before it. The next mark is the one after it.
    labels: Vec<(Arc<Label>, usize)>,
    marks: usize,
}

thread_local! {
    static TIMING: RefCell<Option<(Instant, Vec<Track>)>> = const { RefCell::new(None) };
}

pub(crate) fn start() -> Result<()> {
    if Observer::Profiler.is_active() {
        bail!(InvalidArgument, "this thread is making a profile already");
    }
    TIMING.set(Some((Instant::now(), Vec::new())));
    Observer::Profiler.set_active(true);
    Ok(())
}

/// Ends the timing, and waits for the devices. It gives the spans, and the seconds that it lasted.
pub(crate) fn finish() -> Result<(Vec<Span>, f64)> {
    Observer::Profiler.set_active(false);
    let Some((origin, tracks)) = TIMING.take() else {
        bail!(InvalidArgument, "this thread is not making a profile");
    };
    let (mut spans, mut ended) = (Vec::new(), Instant::now());
    for Track { device, began, stopwatch, labels, .. } in tracks {
        let (times, shift) = (stopwatch.read()?, (began - origin).as_secs_f64());
        if device != Device::CPU {
            ended = Instant::now();
        }
        spans.extend(labels.into_iter().map(|(label, mark)| {
            let start = shift + times[mark];
            Span { label, device, start, end: start.max(shift + times[mark + 1]) }
        }));
    }
    Ok((spans, (ended - origin).as_secs_f64()))
}

/// Marks the time on a queue, which ends the span of `label` if there is one.
fn mark(queue: &Queue, label: Option<Arc<Label>>) -> Result<()> {
    TIMING.with_borrow_mut(|timing| {
        let Some((_, tracks)) = timing else { return Ok(()) };
        let device = queue.device;
        let at = tracks.iter().position(|track| track.device == device).unwrap_or_else(|| {
            let (began, stopwatch) = (Instant::now(), Stopwatch::new(device));
            tracks.push(Track { device, began, stopwatch, labels: Vec::new(), marks: 0 });
            tracks.len() - 1
        });
        let track = &mut tracks[at];
        // SAFETY: a queue's stream is one of its device, which is open.
        unsafe { track.stopwatch.mark(queue.stream.handle()) }?;
        track.labels.extend(label.map(|label| (label, track.marks - 1)));
        track.marks += 1;
        Ok(())
    })
}

/// Calls `work`, and times what that gives the queue if this thread is making a profile.
#[inline]
pub(crate) fn measure(
    queue: &Queue,
    label: impl FnOnce() -> Arc<Label>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // A capture only writes the work down.
    if !Observer::Profiler.is_active() || queue.is_captured() {
        return work();
    }
    let label = label();
    mark(queue, None)?;
    work()?;
    mark(queue, Some(label))
}
