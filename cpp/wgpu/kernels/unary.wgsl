// Elementwise functions of one tensor. $OP is the op's value in ops.def. NaN is dealt with below.

fn apply_Negative(x: Real) -> Real {
  return flip_sign(x, true);
}

fn apply_Abs(x: Real) -> Real {
  return real_from(bits_of(x) & ~sign_bit(REAL));
}

fn apply_Exp(x: Real) -> Real {
  return exponential(x);
}

fn apply_Log(x: Real) -> Real {
  return logarithm(x);
}

fn apply_Sqrt(x: Real) -> Real {
  return select(select(x, sqrt(x), is_finite(x)), nan(), x < 0);
}

fn apply_Sin(x: Real) -> Real {
  return flip_sign(sine_of_magnitude(x, 0u), is_negative(bits_of(x), REAL));
}

fn apply_Cos(x: Real) -> Real {
  return sine_of_magnitude(x, 1u);
}

fn apply_Tanh(x: Real) -> Real {
  // (e^2a - 1) / (e^2a + 1), with a numerator that keeps its digits near zero.
  let e = split_exponential(2 * min(abs(x), Real(20)));
  let scale = power_of_two(e.power);
  let numerator = select(fma(e.rest, scale, scale - 1), e.rest, e.power == 0);
  return flip_sign(numerator / (numerator + 2), is_negative(bits_of(x), REAL));
}

fn apply_Sigmoid(x: Real) -> Real {
  return logistic(ONE, x);
}

fn apply_Relu(x: Real) -> Real {
  return relu(x);
}

fn apply_Silu(x: Real) -> Real {
  return logistic(x, x);
}

fn apply_Gelu(x: Real) -> Real {
  return gelu(x);
}

fn apply_GeluTanh(x: Real) -> Real {
  const LINEAR = 1.59576912160573071176;  // 2 sqrt(2 / pi)
  return logistic(x, x * fma(x * x, Real(LINEAR * 0.044715), Real(LINEAR)));
}

fn apply(x: Real) -> Real {
  return select(apply_$OP(x), x, is_nan(x));
}

fn result(row: u32, column: u32) -> Bits {
  let x = x_read_pack(x_at(row, 1u), 0u, column);
  return narrow(Real4(apply(x.x), apply(x.y), apply(x.z), apply(x.w)), out_dtype);
}
