//! [`profile`]: where the time of some ops goes.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use serde_json::json;

use crate::error::named;
use crate::graph::timing::{self, Span};
use crate::{Device, Error, Result};

/// The rows that a printed profile has.
const MOST_SHOWN: usize = 20;

/// The time of each kernel and copy, on its device's own clock. It prints as a table, longest first.
///
/// ```
/// let x = anydevice::Tensor::new([1.0_f32, 4.0], "cpu")?;
/// let (roots, profile) = anydevice::profile(|| x.sqrt()?.sqrt())?;
/// assert_eq!(roots?.shape(), [2]);
/// assert!(profile.to_string().contains("sqrt"));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Profile {
    spans: Vec<Span>,
    elapsed: Duration,
}

/// All the calls of one op, with one set of shapes, on one device.
///
/// ```
/// let x = anydevice::Tensor::new([1.0_f32, 4.0], "cpu")?;
/// let rows = anydevice::profile(|| x.sqrt()?.sqrt())?.1.rows();
/// assert_eq!((rows[0].op, &rows[0].shapes[..], rows[0].calls), ("sqrt", "(2,) -> (2,)", 2));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProfileRow {
    /// The name of the op, or of the pattern that a replay has fused.
    pub op: &'static str,
    /// Of the tensors that it reads, but for quantized weights; and after an arrow of those that it writes.
    pub shapes: String,
    /// Where it ran.
    pub device: Device,
    /// How often it ran.
    pub calls: usize,
    /// Of all those calls together.
    pub time: Duration,
}

/// Calls `function`, and times the ops that it runs or replays on this thread. It then waits for the GPUs.
///
/// # Errors
///
/// If this thread is making a profile already, or a device has failed.
pub fn profile<T>(function: impl FnOnce() -> T) -> Result<(T, Profile)> {
    struct StopOnPanic;

    impl Drop for StopOnPanic {
        fn drop(&mut self) {
            drop(timing::finish());
        }
    }

    Profile::start()?;
    let _stop = StopOnPanic;
    Ok((function(), Profile::finish()?))
}

impl Profile {
    pub(crate) fn start() -> Result<()> {
        named("profile", timing::start)
    }

    pub(crate) fn finish() -> Result<Self> {
        let (spans, seconds) = named("profile", timing::finish)?;
        Ok(Self { spans, elapsed: Duration::from_secs_f64(seconds) })
    }

    /// The time on the host's clock, from the profile's start until the devices had finished.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The times by op, shapes and device, longest first.
    pub fn rows(&self) -> Vec<ProfileRow> {
        let mut totals = HashMap::<_, (usize, f64)>::new();
        for span in &self.spans {
            let (calls, seconds) = totals.entry((&span.label, span.device)).or_default();
            (*calls, *seconds) = (*calls + 1, *seconds + span.end - span.start);
        }
        let mut rows =
            Vec::from_iter(totals.into_iter().map(|((label, device), (calls, seconds))| {
                let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                ProfileRow { op: label.op, shapes: label.shapes(), device, calls, time }
            }));
        rows.sort_by(|a, b| {
            b.time.cmp(&a.time).then_with(|| (a.op, &a.shapes).cmp(&(b.op, &b.shapes)))
        });
        rows
    }

    /// Writes each call to a JSON file in the Trace Event format, which Perfetto opens.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut devices, mut events) = (Vec::new(), Vec::new());
        for Span { label, device, start, end } in &self.spans {
            let track = devices.iter().position(|known| known == device).unwrap_or_else(|| {
                let name = json!({"name": device.to_string()});
                events.push(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": devices.len() + 1, "args": name}));
                devices.push(*device);
                devices.len() - 1
            });
            events.push(json!({
                "ph": "X", "name": label.op, "pid": 1, "tid": track + 1,
                "ts": start * 1e6, "dur": (end - start) * 1e6, "args": {"shapes": label.shapes()},
            }));
        }
        let (path, text) = (path.as_ref(), json!({"traceEvents": events}).to_string());
        fs::write(path, text).map_err(|error| Error::io(path, error))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut rows, milliseconds) = (self.rows(), |time: Duration| time.as_secs_f64() * 1e3);
        let total: Duration = rows.iter().map(|row| row.time).sum();
        let rest = rows.split_off(rows.len().min(MOST_SHOWN));
        let width = rows.iter().map(|row| row.op.len()).fold(2, usize::max);
        writeln!(f, "       ms  share   calls   us each  device    {:width$}  shapes", "op")?;
        for ProfileRow { op, shapes, device, calls, time } in rows {
            let (time, device) = (milliseconds(time), device.to_string());
            let (share, each) =
                (100.0 * time / milliseconds(total).max(1e-9), 1e3 * time / calls as f64);
            let line = format!(
                "{time:9.3} {share:5.1}% {calls:7} {each:9.1}  {device:8}  {op:width$}  {shapes}"
            );
            writeln!(f, "{}", line.trim_end())?;
        }
        if !rest.is_empty() {
            let time = milliseconds(rest.iter().map(|row| row.time).sum());
            writeln!(f, "{time:9.3} in {} more rows", rest.len())?;
        }
        write!(
            f,
            "{:9.3} in {} calls, of {:.3} ms in all",
            milliseconds(total),
            self.spans.len(),
            milliseconds(self.elapsed)
        )
    }
}
