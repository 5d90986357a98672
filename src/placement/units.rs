//! The parts of a model that stay whole, in the order in which activations pass through them.
//!
//! A checkpoint does not record that order, so it is read from the names.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Item;

/// A numbered block such as `layers.7`, or else a module with tensors of its own.
pub(super) struct Unit<'a> {
    pub name: &'a str,
    /// Positions among the items.
    pub items: Vec<usize>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Block,
    /// An embedding that is only looked up in.
    Table,
    /// An embedding of words in a model that has no head of its own, so that it may be the head too.
    TiedTable,
    Other,
}

fn kind_of(unit: &str, has_head: bool) -> Kind {
    let part = unit.rsplit('.').next().unwrap_or(unit);
    let has = |words: &[&str]| words.iter().any(|word| part.contains(word));
    if is_number(part) {
        Kind::Block
    } else if stage_of(part, false) != Stage::Input
        || has(&["conv", "norm", "patch", "proj", "rope"])
    {
        Kind::Other
    } else if has_head || has(&["layer", "pos", "type", "wpe"]) {
        Kind::Table
    } else {
        Kind::TiedTable
    }
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// Each part of a name between dots, with the name up to its end.
fn parts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends = name.match_indices('.').map(|(at, _)| at).chain([name.len()]);
    name.split('.').zip(ends.map(|end| &name[..end]))
}

/// The parts of a name that its place in the order is read from. Each is looked up with all of the
/// name before it, so more of them would make a long name cost its square.
fn leading_parts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    parts(name).take(32)
}

fn unit_of(tensor: &str) -> &str {
    match parts(tensor).find(|(part, _)| is_number(part)) {
        Some((_, block)) => block,
        None => tensor.rsplit_once('.').map_or(tensor, |(module, _)| module),
    }
}

/// Where a module comes among those beside it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Input,
    Encoder,
    Projector,
    Blocks,
    Other,
    Head,
}

fn stage_of(part: &str, has_blocks: bool) -> Stage {
    let has = |words: &[&str]| words.iter().any(|word| part.contains(word));
    let is = |words: &[&str]| words.contains(&part);
    if is(&["output", "embed_out", "unembed", "cls", "score"]) || has(&["head", "classifier"]) {
        Stage::Head
    } else if is(&["wte", "wpe", "shared"]) || (has(&["emb", "rope", "conv"]) && !has_blocks) {
        Stage::Input
    } else if has(&["encoder", "vision", "visual", "audio"]) || is(&["enc"]) {
        Stage::Encoder
    } else if has(&["projector", "connector"]) {
        Stage::Projector
    } else if has_blocks {
        Stage::Blocks
    } else {
        Stage::Other
    }
}

pub(super) fn units<'a>(items: &[Item<'a>]) -> Vec<Unit<'a>> {
    let mut by_name = IndexMap::<&str, Vec<usize>>::new();
    let modules: HashSet<_> = items.iter().map(|item| unit_of(item.name)).collect();
    for (position, item) in items.iter().enumerate() {
        // A `device_map` cannot part `head.weight` from `head.weight.absmax`.
        let unit = if modules.contains(item.name) { item.name } else { unit_of(item.name) };
        by_name.entry(unit).or_default().push(position);
    }
    let blocks = by_name.keys().filter(|name| name.rsplit('.').next().is_some_and(is_number));
    let with_blocks: HashSet<_> =
        blocks.flat_map(|name| leading_parts(name)).map(|(_, module)| module).collect();
    let outside_blocks = by_name.keys().filter(|name| !with_blocks.contains(*name));
    let mut parts = outside_blocks.flat_map(|name| leading_parts(name));
    let has_head = parts.any(|(part, _)| stage_of(part, false) == Stage::Head);
    let unit = |(name, items)| Unit { name, items, kind: kind_of(name, has_head) };
    let mut units: Vec<_> = by_name.into_iter().map(unit).collect();
    units.sort_by_cached_key(|unit| {
        let place = |(part, module): (&'a str, &str)| {
            // `block10` follows `block9`.
            let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
            let number = part[stem.len()..].trim_start_matches('0');
            (stage_of(part, with_blocks.contains(module)), stem, number.len(), number)
        };
        (leading_parts(unit.name).map(place).collect::<Vec<_>>(), unit.name)
    });
    units
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_models_are_in_the_order_of_their_activations() {
        for order in [
            "model.embed_tokens model.layers.2 model.layers.10 model.norm lm_head",
            "wpe wte h.0 h.1 ln_f",
            "rope_freqs token_embd blk.9 blk.10 output_norm output",
            "gpt_neox.embed_in gpt_neox.layers.0 gpt_neox.final_layer_norm embed_out",
            "shared encoder.block.0 encoder.final_layer_norm decoder.block.0 decoder.final_layer_norm",
            "embeddings.word_embeddings embeddings.LayerNorm encoder.layer.0 pooler.dense",
            "vision_tower.layers.0 multi_modal_projector.linear_1 language_model.layers.0",
            "block9 block10",
        ] {
            let mut names: Vec<_> = order.split(' ').map(|unit| format!("{unit}.weight")).collect();
            names.sort();
            let items: Vec<_> = names.iter().map(|name| Item { name, ..Item::default() }).collect();
            let found: Vec<_> = units(&items).iter().map(|unit| unit.name).collect();
            assert_eq!(found.join(" "), order);
        }
    }

    #[test]
    fn a_tensor_stays_with_those_that_are_named_under_it() {
        let names = ["head.bias", "head.weight", "head.weight.absmax"];
        let items = names.map(|name| Item { name, ..Item::default() });
        let found: Vec<_> = units(&items).into_iter().map(|unit| (unit.name, unit.items)).collect();
        assert_eq!(found, [("head", vec![0]), ("head.weight", vec![1, 2])]);
    }

    #[test]
    fn a_block_keeps_the_numbered_modules_inside_it() {
        assert_eq!(unit_of("model.layers.7.mlp.experts.3.weight"), "model.layers.7");
        assert_eq!(
            [unit_of("scale"), unit_of("0"), unit_of(""), unit_of("a..")],
            ["scale", "0", "", "a."]
        );
    }
}
