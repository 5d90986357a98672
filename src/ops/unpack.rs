//! Turning panels back into the rows that a GGUF file has.
//!
//! Packing only moves a superblock's bits, and flips some. So the way back is found by packing one bit at a
//! time, and a new format needs no code here.

use super::convert::room_for;
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::tensor::{Blocks, PANEL_ROWS};
use crate::{QuantizedFormat, QuantizedTensor, Result, Shape, bridge};

/// The most bytes that come from a device at once.
const PIECE_BYTES: usize = 16 << 20;

/// Some bits of a byte of a panel's superblock, and their place in the file's.
#[derive(Clone, Copy, PartialEq)]
struct Move {
    /// The byte of the panel's first row, and the distance to the next row's.
    from: usize,
    row_stride: usize,
    to: usize,
    /// How far the byte turns to the left.
    turn: u32,
}

struct Unpacker {
    /// A panel's superblock of rows whose bytes are all zero.
    blank: Vec<u8>,
    /// Each with the bits that it sets.
    moves: Vec<(Move, u8)>,
}

impl Unpacker {
    fn new(format: QuantizedFormat) -> Result<Self> {
        let (values, bytes) = format.superblock();
        // The first row stays zero. The second is repeated to fill the panel.
        let pack = |bit: Option<usize>| -> Result<Vec<u8>> {
            let (mut rows, mut panel) = (vec![0_u8; 2 * bytes], vec![0; PANEL_ROWS * bytes]);
            bit.into_iter().for_each(|bit| rows[bytes + bit / 8] = 1 << (bit % 8));
            // SAFETY: these are two rows of one superblock, and room for a panel of those.
            unsafe {
                bridge::pack_panel(format as u8, panel.as_mut_ptr(), rows.as_ptr(), 2, values)
            }?;
            Ok(panel)
        };
        let (blank, mut moves) = (pack(None)?, Vec::<(Move, u8)>::new());
        for bit in 0..8 * bytes {
            let panel = pack(Some(bit))?;
            let mut changed = (0..panel.len()).filter(|&at| panel[at] != blank[at]);
            let (Some(second), Some(third)) = (changed.next(), changed.next()) else {
                bail!(Kernel, "a panel of {format} does not keep bit {bit}");
            };
            let (row_stride, place) = (third - second, bit as u32 % 8);
            let turn = (8 + place - (panel[second] ^ blank[second]).trailing_zeros()) % 8;
            let found = Move { from: second - row_stride, row_stride, to: bit / 8, turn };
            match moves.last_mut() {
                Some((last, bits)) if *last == found => *bits |= 1 << place,
                _ => moves.push((found, 1 << place)),
            }
        }
        Ok(Self { blank, moves })
    }

    /// Fills `rows`, which are zero, from their panel.
    fn unpack(&self, panel: &mut [u8], rows: &mut [u8], row_bytes: usize) {
        let file_bytes = self.blank.len() / PANEL_ROWS;
        for (number, superblock) in panel.chunks_exact_mut(self.blank.len()).enumerate() {
            superblock.iter_mut().zip(&self.blank).for_each(|(byte, flipped)| *byte ^= flipped);
            for (row, bytes) in rows.chunks_exact_mut(row_bytes).enumerate() {
                let bytes = &mut bytes[number * file_bytes..][..file_bytes];
                for &(Move { from, row_stride, to, turn }, bits) in &self.moves {
                    bytes[to] |= superblock[from + row * row_stride].rotate_left(turn) & bits;
                }
            }
        }
    }
}

impl QuantizedTensor {
    /// A copy of the blocks as a GGUF file has them, from any device. [`from_bytes`](Self::from_bytes) takes
    /// them back.
    ///
    /// ```
    /// use anydevice::{DType, QuantizedFormat, QuantizedTensor, Tensor};
    ///
    /// let weight = Tensor::full([2, 32], -8, DType::Float32, "cpu")?.quantize(QuantizedFormat::Q4_0)?;
    /// let twin = QuantizedTensor::from_bytes(&weight.to_bytes()?, weight.shape(), weight.format())?;
    /// assert_eq!(twin.dequantize()?.to_vec::<f32>()?, [-8.0; 64]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the host's memory is too small.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        named("to_bytes", || {
            let mut bytes = room_for(&[self.nbytes()])?;
            self.for_each_piece(&mut |piece| {
                bytes.extend_from_slice(piece);
                Ok(())
            })?;
            Ok(bytes)
        })
    }

    /// Weights on the CPU, from their blocks as a GGUF file has them.
    ///
    /// # Errors
    ///
    /// If the last axis is not whole blocks, or there are not exactly the shape's bytes.
    pub fn from_bytes(bytes: &[u8], shape: impl Shape, format: QuantizedFormat) -> Result<Self> {
        let read = |offset: usize, piece: &mut [u8]| {
            piece.copy_from_slice(&bytes[offset..][..piece.len()]);
            Ok(())
        };
        named("from_bytes", || Self::from_pieces(bytes.len(), &shape.list(), format, read))
    }

    /// As [`from_bytes`](Self::from_bytes), of `length` bytes that `read` gives from each offset.
    pub(crate) fn from_pieces(
        length: usize,
        shape: &[usize],
        format: QuantizedFormat,
        read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let blocks = Blocks::new(shape, format)?;
        let needed = blocks.rows * blocks.row_bytes;
        if length != needed {
            bail!(Shape, "{format} {} needs {needed} bytes, not {length}", Tuple(shape));
        }
        Self::packed_from(blocks, read)
    }

    /// Gives `take` the bytes of [`to_bytes`](Self::to_bytes), a piece at a time.
    pub(crate) fn for_each_piece(&self, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Blocks { rows, row_bytes, format, .. } = self.blocks;
        if self.nbytes() == 0 {
            return Ok(());
        }
        let unpacker = (!self.as_in_file).then(|| Unpacker::new(format)).transpose()?;
        let [lines, line_bytes] = self.bytes.dims()?;
        let (step, mut unpacked) = ((PIECE_BYTES / line_bytes).max(1), room_for(&[line_bytes])?);
        for first in (0..lines).step_by(step) {
            let mut piece = self.bytes.narrow(0, first, step.min(lines - first))?.to_bytes()?;
            let Some(unpacker) = &unpacker else {
                take(&piece)?;
                continue;
            };
            for (number, panel) in (first..).zip(piece.chunks_exact_mut(line_bytes)) {
                unpacked.clear();
                unpacked.resize(PANEL_ROWS.min(rows - number * PANEL_ROWS) * row_bytes, 0);
                unpacker.unpack(panel, &mut unpacked, row_bytes);
                take(&unpacked)?;
            }
        }
        Ok(())
    }
}
