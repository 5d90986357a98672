// It starts at zero in each dispatch, so it ends as THREADS.
var<workgroup> arrived: atomic<u32>;

fn run(group: u32, thread: u32) {
  atomicAdd(&arrived, 1u);
  workgroupBarrier();
  var values = array(
    f32(a_value()), f32(min_value()), f32(c_value()), d_value(), e_value(), f32(extra_given),
  );
  if thread < 6u && atomicLoad(&arrived) == THREADS {
    out_store(i32(thread), values[thread]);
  }
}
