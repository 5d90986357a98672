// Random bits, as ops/random.h makes them. A thread makes four words.

struct Options {
  seed: U64,
  first_block: U64,
  bits: U64,
}

fn run(group: u32) {
  let block = group * THREADS + thread;
  var words = vec4(add64(params.options.first_block, U64(block, 0u)), draw_load(draw_at(0u, 0u)));
  var key = params.options.seed;
  for (var turn = 0; turn < 10; turn++) {
    let first = multiply_wide(0xD2511F53u, words.x);
    let second = multiply_wide(0xCD9E8D57u, words.z);
    words = vec4(second.y ^ words.y ^ key.x, second.x, first.y ^ words.w ^ key.y, first.x);
    key += vec2(0x9E3779B9u, 0xBB67AE85u);
  }
  out_store_pack(out_at(0u, 0u), 0u, 4u * block, Bits(words >> vec4(32u - params.options.bits.x), vec4(0u)));
}
