// What convolution and pooling share. The first five levels count outputs. The next three are
// the input's alone, and the last is along a filter's weights.

const COLUMNS = 0u;
const ROWS = 1u;
const FILTERS = 2u;
const GROUPS = 3u;
const WIDTH = 5u;
const HEIGHT = 6u;
const CHANNELS = 7u;
const TERMS = 8u;

struct Options {
  // Where the first output's window starts, which is negative in the padding.
  origin: vec2<i32>,
  stride: vec2<i32>,
  dilation: vec2<i32>,
  taps: vec2<u32>,
  activation: u32,
  has_bias: u32,
  fold: u32,
}

// Where a term of an output's window lies in the input's plane. `output` counts within a plane.
fn position_of(output: u32, term: u32) -> vec2<i32> {
  let o = params.options;
  let step = vec2(output % size(COLUMNS), output / size(COLUMNS));
  let tap = vec2(term % o.taps.x, term / o.taps.x % o.taps.y);
  return o.origin + vec2<i32>(step) * o.stride + vec2<i32>(tap) * o.dilation;
}

fn is_inside(position: vec2<i32>) -> bool {
  return all(vec2<u32>(position) < vec2(size(WIDTH), size(HEIGHT)));
}

fn input_at(plane: i32, position: vec2<i32>) -> Real {
  return x_read(plane + position.x * x_stride(WIDTH) + position.y * x_stride(HEIGHT));
}

// `plane` counts the output's planes.
fn bias_of(plane: u32) -> Real {
  if params.options.has_bias == 0u {
    return Real();
  }
  return bias_read(bias_at(plane, FILTERS));
}
