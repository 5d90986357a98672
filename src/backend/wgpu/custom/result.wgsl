// A tensor that a custom op writes. This follows tensor.wgsl and the library's store.wgsl.

fn $NAME_store(index: i32, value: $VALUE) {
  anydevice_store_in_$NAME(anydevice_byte_of_$NAME(index), anydevice_to_$FORMAT(value));
}
