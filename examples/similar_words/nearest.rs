//! Nearest neighbours by cosine similarity.

use anydevice::ops::{self, RmsNormOptions, TopKOptions};
use anydevice::{DType, Device, Result, Tensor};

/// The `count` rows of `embeddings` nearest to row `query`, each with its similarity.
pub fn nearest(
    embeddings: &Tensor,
    query: usize,
    count: usize,
    device: Device,
) -> Result<Vec<(usize, f32)>> {
    let embeddings = embeddings.to(device)?.astype(DType::Float32)?;
    // Rows of root mean square 1 have the width times their cosine as their product.
    let rows = ops::rms_norm(&embeddings, RmsNormOptions::default().eps(1e-30))?;
    let products = ops::matmul(&rows, &rows.at(0, query as isize)?)?;
    let cosines = ops::divide(&products, rows.shape()[1] as f64)?;
    let wanted = count.saturating_add(1).min(rows.shape()[0]);
    let (scores, found) = ops::top_k(&cosines, wanted, TopKOptions::default())?;

    let found = found.to_vec::<i64>()?.into_iter().map(|row| row as usize);
    Ok(found.zip(scores.to_vec()?).filter(|&(row, _)| row != query).take(count).collect())
}
