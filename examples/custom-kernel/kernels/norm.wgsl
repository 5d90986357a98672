// One workgroup takes one row. The functions that start with a parameter's name are anydevice's.

var<workgroup> squares: array<f32, THREADS>;

fn run(row: u32, thread: u32) {
  let width = i32(x_size(-1));
  let x_start = x_row(row);
  let sum_start = residual_row(row);
  var own = 0.0;
  for (var i = i32(thread); i < width; i += i32(THREADS)) {
    residual_store(sum_start + i, residual_load(sum_start + i) + x_load(x_start + i));
    let sum = residual_load(sum_start + i);
    own += sum * sum;
  }
  squares[thread] = own;
  workgroupBarrier();
  for (var half = THREADS / 2u; half > 0u; half /= 2u) {
    if thread < half {
      squares[thread] += squares[thread + half];
    }
    workgroupBarrier();
  }
  let factor = inverseSqrt(squares[0] / f32(width) + eps_value());
  for (var i = i32(thread); i < width; i += i32(THREADS)) {
    let gain = select(1.0, weight_load(i), weight_given);
    out_store(i32(row) * width + i, residual_load(sum_start + i) * factor * gain);
  }
  if thread == 0u {
    scale_store(i32(row), factor);
  }
}
