// A chain of elementwise ops on float32; see `Link` of ops/fused.h. The first two scalars are the
// links' numbers, and the third is the links. shader.cpp writes follow(), which picks an op's function.

const NUMBER = 3u;
const ITSELF = 4u;

fn result(row: u32, column: u32) -> Bits {
  let o = params.options;
  var numbers = bitcast<Real4>(vec4(o.scalar1, o.scalar2));
  var links = (o.scalar3.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu);
  let x = x_read_pack(x_at(row, 1u), 0u, column);
  var so_far = x;
  while links.x != 0u {
    let source = (links.x >> 8u) & 7u;
    var other = select(select(x, so_far, source == ITSELF), Real4(numbers.x), source == NUMBER);
    if source == 1u {
      other = y_read_pack(y_at(row, 1u), 0u, column);
    } else if source == 2u {
      other = z_read_pack(z_at(row, 1u), 0u, column);
    }
    let swapped = (links.x >> 11u) != 0u;
    var left = select(so_far, other, swapped);
    var right = select(other, so_far, swapped);
    for (var lane = 0u; lane < 4u; lane++) {
      left = Real4(left.yzw, follow(links.x & 255u, left.x, right.x));
      right = right.yzwx;
    }
    so_far = left;
    numbers = numbers.yzwx;
    links = vec4(links.yzw, 0u);
  }
  return narrow(so_far, FLOAT32);
}
