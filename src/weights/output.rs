//! Writing tensors to a file that replaces another in one step.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::Caller;
use crate::error::bail;
use crate::tensor::WeightRef;
use crate::text::Quoted;
use crate::{Error, Result, Tensor, files};

/// The most bytes that come from a device at once.
const PIECE_BYTES: usize = 16 << 20;

pub(crate) type Named<'a> = (&'a str, WeightRef<'a>);

pub(super) fn bytes_of(weight: WeightRef<'_>) -> usize {
    match weight {
        WeightRef::Dense(tensor) => tensor.nbytes(),
        WeightRef::Quantized(blocks) => blocks.nbytes(),
    }
}

/// Where each tensor starts after the header, if each is padded to a multiple of `alignment`; and last the end.
pub(super) fn offsets(tensors: &[Named<'_>], alignment: usize) -> Result<Vec<usize>> {
    let (mut names, mut offsets) = (HashSet::new(), vec![0_usize]);
    for &(name, weight) in tensors {
        if !names.insert(name) {
            bail!(InvalidArgument, "the tensor {} appears twice", Quoted(name));
        }
        let end = offsets[offsets.len() - 1].checked_add(bytes_of(weight));
        match end
            .and_then(|end| end.checked_next_multiple_of(alignment))
            .filter(|&end| isize::try_from(end).is_ok())
        {
            Some(end) => offsets.push(end),
            None => bail!(Overflow, "the tensors are too large for one file"),
        }
    }
    Ok(offsets)
}

/// Gives `take` the bytes of a tensor of any layout, in row-major order.
fn for_each_piece(tensor: &Tensor, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    if tensor.nbytes() <= PIECE_BYTES {
        return take(&tensor.to_bytes()?);
    }
    let count = tensor.shape()[0];
    match PIECE_BYTES / (tensor.nbytes() / count) {
        0 => (0..count).try_for_each(|at| for_each_piece(&tensor.at(0, at as isize)?, take)),
        step => (0..count)
            .step_by(step)
            .try_for_each(|at| take(&tensor.narrow(0, at, step.min(count - at))?.to_bytes()?)),
    }
}

/// Writes the header and then the tensors, each padded with zeros to a multiple of `alignment`.
pub(super) fn write(
    path: &Path,
    header: &[u8],
    tensors: &[Named<'_>],
    alignment: usize,
    caller: &mut dyn Caller,
) -> Result<()> {
    files::replace(path, |file| {
        let (mut file, io) = (BufWriter::new(file), |error| Error::io(path, error));
        let mut take = |bytes: &[u8]| {
            caller.check_interrupt().and_then(|()| file.write_all(bytes).map_err(io))
        };
        let padding = |bytes: usize| vec![0; bytes.next_multiple_of(alignment) - bytes];
        take(header)?;
        take(&padding(header.len()))?;
        for &(_, weight) in tensors {
            match weight {
                WeightRef::Dense(tensor) => for_each_piece(tensor, &mut take),
                WeightRef::Quantized(blocks) => blocks.for_each_piece(&mut take),
            }?;
            take(&padding(bytes_of(weight)))?;
        }
        file.flush().map_err(io)
    })
}
