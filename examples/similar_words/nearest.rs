//! Nearest neighbours by cosine similarity.

use anydevice::ops::RmsNormOptions;
use anydevice::{DType, Device, Result, Tensor};

/// The `count` rows of `embeddings` nearest to row `query`, each with its similarity.
pub fn nearest(
    embeddings: &Tensor,
    query: usize,
    count: usize,
    device: Device,
) -> Result<Vec<(usize, f32)>> {
    let (embeddings, [words, width]) = (embeddings.to(device)?, embeddings.dims()?);
    // Rows of root mean square 1 have the width times their cosine as their product.
    let rows = embeddings.astype(DType::Float32)?.rms_norm(RmsNormOptions::default().eps(1e-30))?;
    let cosines = (rows.matmul(&rows.i(query)?)? / width)?;
    let (scores, found) = cosines.top_k(count.saturating_add(1).min(words), -1)?;

    let found = found.to_vec::<i64>()?.into_iter().map(|row| row as usize);
    Ok(found.zip(scores.to_vec()?).filter(|&(row, _)| row != query).take(count).collect())
}
