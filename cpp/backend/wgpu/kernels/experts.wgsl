// What the products with chosen experts share; see ops/experts.h. A dispatch has only some of the
// weights' rows, and leaves the results of the others alone.

const INNER = 0u;
const COLUMNS = 1u;
const SLOTS = 2u;
const EXPERTS = 4u;
const WIDTH = 32u;

fn pair_at(place: u32) -> u32 {
  if order_dtype != INT64 {
    return place;
  }
  return order_load(order_at(place, SLOTS)).x;
}

fn expert_of(pair: u32) -> u32 {
  let index = chosen_load(chosen_at(pair, SLOTS));
  return min(index.x + select(0u, size(EXPERTS), is_negative(index, INT64)), size(EXPERTS) - 1u);
}
