//! Telling the scales of a quantized checkpoint from its weights, by their names and shapes.
//!
//! An FP8 weight holds codes, which give its values only once they are multiplied by a scale. A cast
//! must therefore apply the scale or leave the weight alone, and must not round any scale that stays.

use std::collections::{HashMap, HashSet};

use super::cast::{Cast, Scale};
use super::file::{Entry, WeightFile};
use crate::DType;
use crate::types::Kind;

/// The side of a block in DeepSeek's format, which transformers and vLLM follow.
const USUAL_BLOCK: usize = 128;

/// A tensor's module, and the rest of its name.
pub(super) fn split_name(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// Whether a tensor of this name, beside quantized codes, says what they mean.
pub(super) fn may_be_scale(leaf: &str) -> bool {
    ["scale", "zero"].iter().any(|word| leaf.contains(word)) || ["biases", "SCB"].contains(&leaf)
}

/// Whether a tensor of this name scales what attention reads, and not a weight.
fn is_of_attention(leaf: &str) -> bool {
    ["q_scale", "k_scale", "v_scale", "kv_scale", "prob_scale"].contains(&leaf)
}

/// Whether a tensor is a part of a quantized format, whatever lies beside it. A `q_scale` with a
/// value for each feature is a learned weight.
fn is_surely_scale(leaf: &str, shape: &[usize]) -> bool {
    let words = ["weight_scale", "scale_weight", "input_scale", "scale_inv", "absmax", "quant_map"];
    let of_cache = is_of_attention(leaf) && shape.last().is_none_or(|&size| size == 1);
    words.iter().any(|word| leaf.contains(word)) || of_cache
}

/// Whether a scale is for a layer's activations, and so has no bearing on its weight.
fn is_of_activations(leaf: &str) -> bool {
    ["input", "output", "act"].iter().any(|word| leaf.contains(word)) || is_of_attention(leaf)
}

/// Whether a tensor's name alone says that it scales a weight, as `a.weight_quantizer.scale` does.
fn names_scale_of_weight(name: &str) -> bool {
    let (module, leaf) = split_name(name);
    may_be_scale(leaf) && (leaf.contains("weight") || split_name(module).1.starts_with("weight"))
}

/// Whether `scale` is a name that the multiplier of the tensor `weight` is known by.
pub(super) fn is_scale_of(weight: &str, scale: &str) -> bool {
    matches!(scale.strip_prefix(weight), Some("_scale" | "_scale_inv"))
        || matches!((weight, scale), ("weight", "scale" | "scale_weight" | "qscale_weight"))
        || (weight, scale) == ("_data", "_scale")
}

/// How many of `size` positions share each of `count` scales, unless that is in doubt. The last
/// block may be short.
fn block_size(size: usize, count: usize) -> Option<usize> {
    let least = (count > 0).then(|| size.div_ceil(count).max(1))?;
    let power = least.checked_next_power_of_two().filter(|&block| size.div_ceil(block) == count);
    match (size.is_multiple_of(count), power) {
        (true, Some(block)) if block != least && count > 1 => {
            Some(block).filter(|&n| n == USUAL_BLOCK)
        }
        (true, _) => Some(least),
        (false, power) => power,
    }
}

/// For each axis of a weight, how many positions share a scale. Scales of fewer axes are for the
/// leading ones, such as the rows of a matrix.
fn blocks_of(weight: &[usize], scales: &[usize]) -> Option<Vec<usize>> {
    let counts = match () {
        () if scales.iter().all(|&count| count == 1) => &[],
        () if scales.len() == weight.len() || weight.starts_with(scales) => scales,
        () => return None,
    };
    let count = |axis| counts.get(axis).copied().unwrap_or(1);
    weight.iter().enumerate().map(|(axis, &size)| block_size(size, count(axis))).collect()
}

/// A dense tensor of one module.
struct Member<'a> {
    /// Its file's position among the files, and its own among that file's entries.
    place: (usize, usize),
    leaf: &'a str,
    dtype: DType,
    shape: &'a [usize],
}

impl Member<'_> {
    fn is_fp8_weight(&self) -> bool {
        self.dtype.kind() == Kind::Float8 && !may_be_scale(self.leaf)
    }

    fn is_integer_weight(&self) -> bool {
        self.dtype.is_integer()
            && (["weight", "quantized"].iter().any(|word| self.leaf.contains(word))
                || ["_data", "W_q", "codes"].contains(&self.leaf))
    }

    /// For each axis of this weight, how many positions share a value of `scale`.
    fn blocks(&self, scale: &Self) -> Option<Vec<usize>> {
        match (scale.leaf, self.shape, scale.shape) {
            // FBGEMM keeps a scale for each column of an expert, along the axis of its rows.
            ("down_proj_scale", &[experts, rows, columns], &[outer, count, 1])
                if (outer, count) == (experts, columns) =>
            {
                Some(vec![1, rows.max(1), 1])
            }
            _ => blocks_of(self.shape, scale.shape),
        }
    }
}

/// What becomes of a float tensor that is not left as it is.
enum Fate {
    Cast,
    /// An FP8 weight with no scale beside it, which is cast unless the checkpoint scales its weights.
    Bare,
    Scaled {
        scale: (usize, usize),
        blocks: Vec<usize>,
    },
}

/// The fates of the tensors of one module.
fn judge(members: &[Member<'_>], wanted: DType) -> Vec<((usize, usize), Fate)> {
    let weights: HashMap<_, _> =
        members.iter().filter(|m| m.is_fp8_weight()).map(|m| (m.leaf, Vec::new())).collect();
    let is_quantized = !weights.is_empty() || members.iter().any(Member::is_integer_weight);
    let is_scale =
        |m: &Member<'_>| is_surely_scale(m.leaf, m.shape) || (is_quantized && may_be_scale(m.leaf));
    let (mut scales_of, mut is_understood) = (weights, true);
    for scale in members.iter().filter(|&member| is_scale(member)) {
        let stem = scale.leaf.rsplit_once("_scale").map_or("", |(stem, _)| stem);
        let mut owners = [stem, "weight", "_data"].into_iter();
        let owner = owners
            .find(|&weight| scales_of.contains_key(weight) && is_scale_of(weight, scale.leaf));
        match owner.and_then(|weight| scales_of.get_mut(weight)) {
            Some(scales) => scales.push(scale),
            None => is_understood &= is_of_activations(scale.leaf),
        }
    }
    let fate = |member: &Member<'_>| match scales_of.get(member.leaf).map(Vec::as_slice) {
        _ if !member.dtype.has_fractions() || is_scale(member) => None,
        Some(_) if !is_understood => None,
        Some([]) if member.leaf == "weight" => (member.dtype != wanted).then_some(Fate::Bare),
        None | Some([]) => (member.dtype != wanted).then_some(Fate::Cast),
        // Another 8-bit float would lose the values that the scale brings out.
        Some([scale]) if scale.dtype.is_float() && wanted.is_float() => {
            Some(Fate::Scaled { scale: scale.place, blocks: member.blocks(scale)? })
        }
        Some(_) => None,
    };
    members.iter().filter_map(|member| Some((member.place, fate(member)?))).collect()
}

/// Gives each float tensor its cast to `wanted`, and takes out the scales that those casts apply.
/// `others` are the tensors that the checkpoint's index lists besides.
pub(super) fn choose_casts(files: &mut [WeightFile], others: &[&str], wanted: DType) {
    let names = || {
        let in_files = files.iter().flat_map(|file| file.contents.names());
        in_files.chain(others.iter().copied())
    };
    // bitsandbytes can keep its packed codes in a float dtype.
    let packed: HashSet<_> = names().filter_map(|name| name.strip_suffix(".absmax")).collect();
    let mut modules = HashMap::<&str, Vec<Member<'_>>>::new();
    for (number, file) in files.iter().enumerate() {
        for (position, entry) in file.contents.entries.iter().enumerate() {
            if packed.contains(entry.name.as_str()) {
                continue;
            }
            let (module, leaf) = split_name(&entry.name);
            let place = (number, position);
            let member = entry.dense().map(|(dtype, shape)| Member { place, leaf, dtype, shape });
            modules.entry(module).or_default().extend(member);
        }
    }
    let fates: Vec<_> = modules.values().flat_map(|members| judge(members, wanted)).collect();
    let has_scales = names().any(names_scale_of_weight)
        || fates.iter().any(|(_, fate)| matches!(fate, Fate::Scaled { .. }));
    let mut applied = HashSet::new();
    for ((file, position), fate) in fates {
        let scale = match fate {
            // The weight's scale lies in another shard, or under a name that is not known.
            Fate::Bare if has_scales => continue,
            Fate::Cast | Fate::Bare => None,
            Fate::Scaled { scale: (file, position), blocks } => {
                let entry = files[file].contents.entries[position].clone();
                applied.insert(entry.name.clone());
                Some(Box::new(Scale { file, entry, blocks }))
            }
        };
        files[file].contents.entries[position].cast = Some(Cast { dtype: wanted, scale });
    }
    let is_applied = |entry: &Entry| applied.contains(&entry.name);
    files.iter_mut().for_each(|file| file.contents.skip(is_applied));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_follow_from_the_shapes_unless_they_are_in_doubt() {
        type Shape = &'static [usize];
        let cases: [(Shape, Shape, Option<Shape>); 11] = [
            (&[6, 4], &[], Some(&[6, 4])),
            (&[6, 4], &[1], Some(&[6, 4])),
            (&[6, 4], &[6], Some(&[1, 4])),
            (&[6, 96], &[6, 1], Some(&[1, 96])),
            (&[576, 7168], &[5, 56], Some(&[128, 128])),
            (&[192, 100], &[2, 1], Some(&[128, 100])),
            (&[8, 6, 4], &[8], Some(&[1, 6, 4])),
            (&[96, 4], &[2, 1], None),
            (&[6, 4], &[3], None),
            (&[6, 4], &[7, 1], None),
            (&[6, 4], &[0, 1], None),
        ];
        for (weight, scales, blocks) in cases {
            assert_eq!(blocks_of(weight, scales).as_deref(), blocks, "{weight:?} {scales:?}");
        }
    }
}
