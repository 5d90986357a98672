//! The bindings of a custom op's tensors.

use smallvec::SmallVec;

use super::Operand;
use crate::Result;
use crate::backend::wgpu::command::{Binding, MOST_BINDINGS};
use crate::error::bail;
use crate::text::ExactAmount;

/// Every device allows a binding to start at a multiple of this.
const BINDING_ALIGNMENT: usize = 256;

type Each<T> = SmallVec<[T; MOST_BINDINGS]>;

/// A stretch of a buffer that one binding reaches.
struct Reach {
    buffer: usize,
    /// The offsets of its first and last byte.
    bytes: (usize, usize),
    is_written: bool,
}

impl Reach {
    /// Bindings that start at 0 are the same from call to call, and so are reused.
    fn start((low, high): (usize, usize), binding_bytes: usize) -> usize {
        if high < binding_bytes { 0 } else { low - low % BINDING_ALIGNMENT }
    }
}

/// The bindings of some operands, and for each tensor the number of its own. Tensors of one buffer share
/// a binding, since Metal forbids binding written memory twice.
pub(super) fn bind(
    operands: &[(&str, Operand<'_>)],
    binding_bytes: usize,
) -> Result<(Each<Binding>, Each<u8>)> {
    let (mut reaches, mut numbers) = (Each::<Reach>::new(), SmallVec::new());
    let tensors =
        operands.iter().filter(|(_, o)| matches!(o, Operand::Read(_) | Operand::Written(_)));
    if tensors.clone().count() > MOST_BINDINGS {
        bail!(InvalidArgument, "a WGSL body takes at most {MOST_BINDINGS} tensors");
    }
    let span = |bytes: (usize, usize)| bytes.1 + 1 - Reach::start(bytes, binding_bytes);
    for &(name, operand) in tensors {
        let placed = operand.array().and_then(|array| Some((array.location.buffer, array.bytes?)));
        let (buffer, bytes) = placed.unwrap_or_default();
        let mut own = Reach { buffer, bytes, is_written: matches!(operand, Operand::Written(_)) };
        let mut number = reaches.len();
        if let Some(at) = reaches.iter().position(|other| buffer != 0 && other.buffer == buffer) {
            let Reach { bytes: (low, high), is_written, .. } = reaches[at];
            let (bytes, is_written) =
                ((low.min(bytes.0), high.max(bytes.1)), is_written || own.is_written);
            if is_written || span(bytes) <= binding_bytes {
                (own, number) = (Reach { buffer, bytes, is_written }, at);
            }
        }
        let clashes = own.is_written
            && reaches.iter().skip(number + 1).any(|other| buffer != 0 && other.buffer == buffer);
        if span(own.bytes) > binding_bytes || clashes {
            let [span, most] = [span(own.bytes), binding_bytes].map(ExactAmount);
            let whose =
                if number < reaches.len() { ", with the other views of its memory," } else { "" };
            bail!(InvalidArgument, "{name}{whose} spans {span}, but the device binds only {most}");
        }
        match reaches.get_mut(number) {
            Some(shared) => *shared = own,
            None => reaches.push(own),
        }
        numbers.push(number as u8);
    }
    let binding = |Reach { buffer, bytes, is_written }| Binding {
        buffer,
        offset: Reach::start(bytes, binding_bytes) as u64,
        is_written,
    };
    Ok((reaches.into_iter().map(binding).collect(), numbers))
}
