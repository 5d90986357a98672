fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i < x_size(0) {
    to_store(i32(i) * to_stride(-1), to_type(x_load(i32(i) * x_stride(0))));
  }
}
