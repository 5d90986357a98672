//! Turning quantized weights from the rows that a GGUF file has into panels.

use crate::bridge;
use crate::error::bail;
use crate::tensor::{Blocks, PANEL_ROWS};
use crate::{DType, QuantizedTensor, Result, Tensor};

/// About this much is read at a time, so that it is still in the cache when it is packed.
const PIECE_BYTES: usize = 256 << 10;

impl QuantizedTensor {
    /// Weights on the CPU. `read(offset, piece)` fills each piece in turn with the bytes that a GGUF
    /// file has at that offset from the tensor's start.
    pub(crate) fn packed_from(
        blocks: Blocks,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let [_, panel_bytes] = blocks.packed_shape();
        let (format, total) = (blocks.format as u8, blocks.rows * blocks.row_bytes);
        let bytes = Tensor::filled_by(&blocks.packed_shape(), DType::UInt8, |panels| {
            // Each panel is read into its own place, and copied out to be packed.
            let mut copy = Vec::new();
            if copy.try_reserve_exact(panel_bytes.min(total)).is_err() {
                bail!(
                    OutOfMemory,
                    "out of memory on cpu for {PANEL_ROWS} rows of {} values",
                    blocks.columns
                );
            }
            let step = (PIECE_BYTES / panel_bytes.max(1)).max(1) * panel_bytes.max(1);
            for (piece, offset) in panels.chunks_mut(step).zip((0..).step_by(step)) {
                let length = step.min(total - offset);
                read(offset, &mut piece[..length])?;
                for (panel, start) in piece.chunks_mut(panel_bytes).zip((0..).step_by(panel_bytes))
                {
                    copy.clear();
                    copy.extend_from_slice(&panel[..panel_bytes.min(length - start)]);
                    let (to, rows) = (panel.as_mut_ptr(), copy.len() / blocks.row_bytes);
                    // SAFETY: the copy has that many rows, which fill at most this one panel.
                    unsafe { bridge::pack_panel(format, to, copy.as_ptr(), rows, blocks.columns) }?;
                }
            }
            Ok(())
        })?;
        Ok(Self { bytes, blocks, as_in_file: false })
    }

    /// These weights as panels: a copy, if they are still as in a file.
    pub(crate) fn packed(&self) -> Result<Self> {
        if !self.as_in_file {
            return Ok(self.clone());
        }
        let bytes = crate::runtime::unrecorded(|| self.bytes.as_slice::<u8>())?;
        let read = |offset: usize, piece: &mut [u8]| {
            piece.copy_from_slice(&bytes[offset..][..piece.len()]);
            Ok(())
        };
        Self::packed_from(self.blocks.clone(), read)
    }
}
