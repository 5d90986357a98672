// The function of each unary op, for each kind of value. None gets a NaN. rare.wgsl has more.

fn real_Negative(x: real) -> real {
  return flip_sign(x, true);
}

fn real_Abs(x: real) -> real {
  return real_from(bits_of(x) & ~sign_bit(REAL));
}

fn real_Floor(x: real) -> real {
  return select(whole_part(x), whole_part(x) - 1, is_negative(bits_of(x), REAL) && !is_whole(x));
}

fn real_Ceil(x: real) -> real {
  return real_Negative(real_Floor(real_Negative(x)));
}

fn real_Round(x: real) -> real {
  let whole = whole_part(real_Abs(x));
  let fraction = real_Abs(x) - whole;
  let up = fraction > 0.5 || (fraction == 0.5 && is_odd(whole));
  return select(flip_sign(whole + Real(up), is_negative(bits_of(x), REAL)), x, is_whole(x));
}

fn real_Trunc(x: real) -> real {
  return whole_part(x);
}

fn real_Sign(x: real) -> real {
  return select(flip_sign(ONE, is_negative(bits_of(x), REAL)), x, is_zero(bits_of(real_Abs(x))));
}

fn real_Exp(x: real) -> real {
  return exponential(x);
}

fn real_Log(x: real) -> real {
  return logarithm(x);
}

fn real_Sqrt(x: real) -> real {
  return select(select(x, sqrt(x), is_finite(x)), nan(), x < 0);
}

fn real_Sin(x: real) -> real {
  return flip_sign(sine_of_magnitude(x, 0u), is_negative(bits_of(x), REAL));
}

fn real_Cos(x: real) -> real {
  return sine_of_magnitude(x, 1u);
}

fn real_Tanh(x: real) -> real {
  return hyperbolic_tangent(x);
}

fn real_Sigmoid(x: real) -> real {
  return logistic(ONE, x);
}

fn real_Relu(x: real) -> real {
  return relu(x);
}

fn real_Silu(x: real) -> real {
  return logistic(x, x);
}

fn real_Gelu(x: real) -> real {
  return gelu(x);
}

fn real_GeluTanh(x: real) -> real {
  const LINEAR = 1.59576912160573071176;  // 2 sqrt(2 / pi)
  return logistic(x, x * fma(x * x, Real(LINEAR * 0.044715), Real(LINEAR)));
}

fn integer_Negative(x: integer) -> integer {
  return negate64(x);
}

fn integer_Abs(x: integer) -> integer {
  return magnitude_of(x);
}

fn integer_Floor(x: integer) -> integer {
  return x;
}

fn integer_Ceil(x: integer) -> integer {
  return x;
}

fn integer_Round(x: integer) -> integer {
  return x;
}

fn integer_Trunc(x: integer) -> integer {
  return x;
}

fn integer_Sign(x: integer) -> integer {
  return select(U64(u32(!is_zero(x)), 0u), ALL_ONES, is_below_zero(x));
}

fn integer_BitwiseInvert(x: integer) -> integer {
  return ~x;
}

fn integer_LogicalNot(x: integer) -> integer {
  return x ^ U64(1u, 0u);
}
