// Turning a pair of features, for rope and for the write to a cache.

// The product of two magnitudes. In float32 that would be off by a few thousandths at position
// 100,000, so there it is taken as integers, in which whole turns wrap away.
fn angle_at(position: U64, frequency: Decoded, size: Real) -> Angle {
  if REAL == FLOAT32 && size >= 0x1p-39 {
    let turned = multiply64(position, fraction_of_turn(frequency).yx);
    return angle_of(vec4(turned.yx, 0u, 0u));
  }
  return angle_of_magnitude((Real(position.y) * 0x1p32 + Real(position.x)) * size);
}

// `pair` is the pair's step along the levels from 1 outward.
fn turned(first: Real, second: Real, pair: u32) -> vec2<Real> {
  let position = positions_load(positions_at(pair, 1u));
  let backward = is_negative(position, INT64);
  let bits = frequencies_load(frequencies_at(pair, 1u));
  let frequency = decode(bits, FLOAT32);
  let angle = angle_at(select(position, negate64(position), backward), frequency, Real(abs(bitcast<f32>(bits.x))));
  let sine = flip_sign(sine_of_angle(angle, 0u), backward != frequency.negative);
  let cosine = select(nan(), sine_of_angle(angle, 1u), frequency.finite);
  return vec2(first * cosine - second * sine, second * cosine + first * sine);
}
