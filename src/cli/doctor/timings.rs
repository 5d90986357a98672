//! The speed of a language model's products in each quantized format, beside that of a plain copy.

use std::io::Write;
use std::time::{Duration, Instant};

use super::cases::Weights;
use crate::cli::Failure;
use crate::ops::{Activation, Out};
use crate::tensor::{Blocks, PANEL_ROWS};
use crate::{DType, Device, QuantizedFormat, QuantizedTensor, Result, Tensor};

/// The sizes of a Llama, and of the work that is timed with it.
#[derive(Clone, Copy)]
pub(super) struct Model {
    width: usize,
    keys: usize,
    inner: usize,
    /// Enough that their weights fit in no cache.
    layers: usize,
    prompt: usize,
}

pub(super) const LLAMA_8B: Model =
    Model { width: 4096, keys: 1024, inner: 14336, layers: 3, prompt: 512 };
pub(super) const TINY: Model = Model { width: 256, keys: 32, inner: 256, layers: 1, prompt: 8 };

/// A device on which one row takes longer than this would take minutes over the prompts.
const TOO_SLOW: f64 = 0.1;

/// The least time of a call, over at least two of them.
fn seconds(device: Device, mut job: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut timed = |calls: u32| {
        crate::synchronize(device)?;
        let start = Instant::now();
        (0..calls).try_for_each(|_| job())?;
        crate::synchronize(device).map(|()| start.elapsed() / calls)
    };
    let once = timed(1)?.max(Duration::from_micros(100));
    let calls = Duration::from_millis(30).div_duration_f64(once).ceil() as u32;
    Ok(once.min(timed(calls)?).as_secs_f64())
}

/// In bytes a second, read plus written.
fn copy_rate(device: Device, model: Model) -> Result<f64> {
    let from = Tensor::ones((model.inner, model.width), DType::Float32, device)?;
    let mut to = from.copy()?;
    Ok(2.0 * from.nbytes() as f64 / seconds(device, || Out::new(&mut to).assign(&from))?)
}

/// Random weights, in which one panel repeats.
fn weight(format: QuantizedFormat, shape: [usize; 2], beside: &Tensor) -> Result<QuantizedTensor> {
    let panel = Weights { format, rows: PANEL_ROWS, columns: shape[1] }.beside(beside, false)?;
    let blocks = Blocks::new(&shape, format)?;
    let bytes = panel.bytes.broadcast_to(blocks.packed_shape())?.contiguous()?;
    Ok(QuantizedTensor { bytes, blocks, as_in_file: false })
}

/// A layer without its attention.
fn products(
    x: &Tensor,
    [q, k, v, output, gate, up, down]: &[QuantizedTensor; 7],
) -> Result<[Tensor; 3]> {
    let h = x.rms_norm(())?;
    let (queries, keys, values) = (h.linear(q, ())?, h.linear(k, ())?, h.linear(v, ())?);
    let x = (x + queries.linear(output, ())?)?;
    let h = x.rms_norm(())?;
    let h = (h.linear(gate, Activation::Silu)? * h.linear(up, ())?)?;
    Ok([(x + h.linear(down, ())?)?, keys, values])
}

fn time_format(
    format: QuantizedFormat,
    device: Device,
    model: Model,
    copy_rate: f64,
) -> Result<String> {
    let Model { width, keys, inner, layers, prompt } = model;
    let row = Tensor::ones((1, width), DType::Float32, device)?;
    let shapes = [
        [width, width],
        [keys, width],
        [keys, width],
        [width, width],
        [inner, width],
        [inner, width],
        [width, inner],
    ];
    let layer = |_| {
        let [q, k, v, output, gate, up, down] = shapes.map(|shape| weight(format, shape, &row));
        Ok([q?, k?, v?, output?, gate?, up?, down?])
    };
    let layers = (0..layers).map(layer).collect::<Result<Vec<_>>>()?;
    let step = crate::record(|[x]| {
        layers.iter().try_fold(x.clone(), |x, layer| products(&x, layer).map(|[x, ..]| x))
    });
    (0..3).try_for_each(|_| step.call([&row]).map(drop))?;
    let one = seconds(device, || step.call([&row]).map(drop))? / layers.len() as f64;
    let bytes: usize = layers[0].iter().map(QuantizedTensor::nbytes).sum();
    let share = 100.0 * bytes as f64 / one / copy_rate;
    let line =
        format!("{:<7} 1 row {:9.1} us, {share:3.0}% of the copy", format.to_string(), one * 1e6);
    if one > TOO_SLOW {
        return Ok(line);
    }
    let rows = row.broadcast_to((prompt, width))?.contiguous()?;
    let many = seconds(device, || products(&rows, &layers[0]).map(drop))?;
    Ok(format!("{line}; {prompt} rows {:.3} ms", many * 1e3))
}

pub(super) fn report(device: Device, model: Model, out: &mut dyn Write) -> Result<(), Failure> {
    let rate = copy_rate(device, model)?;
    let Model { width, inner, .. } = model;
    writeln!(
        out,
        "A copy moves {:.1} GB/s. The products of a {width} by {inner} Llama's layer take:",
        rate / 1e9
    )?;
    for &format in QuantizedFormat::ALL {
        writeln!(out, "  {}", time_format(format, device, model, rate)?)?;
    }
    Ok(())
}
