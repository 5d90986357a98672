// The host's memory.
#pragma once

#include <cstddef>

namespace anydevice::cpu {

// Aligned to 64 bytes. Null when there is too little.
void* allocate_on_host(size_t bytes);
// `bytes` is the size that it was allocated with.
void free_on_host(void* data, size_t bytes);
// Gives the system back what its allocator has kept of the freed memory.
void trim_host();

}  // namespace anydevice::cpu
