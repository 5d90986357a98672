// The activation that follows a product.

// `Activation` of ops/op.h.
const RELU = 1u;
const GELU = 2u;
const SILU = 3u;

fn activate(x: Real) -> Real {
  if params.options.activation == RELU {
    return relu(x);
  }
  if params.options.activation == GELU {
    return gelu(x);
  }
  if params.options.activation == SILU {
    return logistic(x, x);
  }
  return x;
}
