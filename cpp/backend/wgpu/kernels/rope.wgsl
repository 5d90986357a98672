// Rotary position embedding. A thread turns one pair of features.

// From the first feature of a pair to the second. The other levels count pairs.
const PARTNER = 0u;

struct Options {
  pairs: u32,
}

// The product of two magnitudes. In float32 that would be off by a few thousandths at position
// 100,000, so there it is taken as integers, in which whole turns wrap away.
fn angle_at(position: U64, frequency: Decoded, size: Real) -> Angle {
  if REAL == FLOAT32 && size >= 0x1p-39 {
    let turned = multiply64(position, fraction_of_turn(frequency).yx);
    return angle_of(vec4(turned.yx, 0u, 0u));
  }
  return angle_of_magnitude((Real(position.y) * 0x1p32 + Real(position.x)) * size);
}

fn run(group: u32) {
  let pair = group * THREADS + thread;
  if pair >= params.options.pairs {
    return;
  }
  let position = positions_load(positions_at(pair, 1u));
  let backward = is_negative(position, INT64);
  let bits = frequencies_load(frequencies_at(pair, 1u));
  let frequency = decode(bits, FLOAT32);
  let angle = angle_at(select(position, negate64(position), backward), frequency, Real(abs(bitcast<f32>(bits.x))));
  let sine = flip_sign(sine_of_angle(angle, 0u), backward != frequency.negative);
  let cosine = select(nan(), sine_of_angle(angle, 1u), frequency.finite);

  let source = x_at(pair, 1u);
  let first = x_read(source);
  let second = x_read(source + x_stride(PARTNER));
  let to = out_at(pair, 1u);
  out_write(to, first * cosine - second * sine);
  out_write(to + out_stride(PARTNER), second * cosine + first * sine);
}
