// What the stand-in driver and the kernels that it runs share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace standin {

struct Index {
  unsigned x, y, z;
};

// A kernel's library exports one of these as standin_NAME.
struct Kernel {
  void (*run)(const char* arguments);
  size_t argument_bytes;
};

inline constexpr unsigned kWarp = 32;
// A launch's dynamic shared memory, at most, once its kernel has asked for it.
inline constexpr unsigned kMostSharedBytes = 99 << 10;
extern unsigned dynamic_shared_bytes;

// Runs every block, one after another in a shuffled order. False if only part of a warp comes to
// an instruction that needs all of it.
bool run_grid(const Kernel& kernel, const char* arguments, unsigned blocks, unsigned threads);

void barrier();
// A barrier that gives whether any thread of the block passed true.
bool barrier_or(bool vote);
// Unlike a shuffle, this orders the memory accesses of a warp's lanes.
void warp_barrier();
// The word that `lane` of this warp passed.
uint32_t shuffle(uint32_t word, unsigned lane);

// Memory in which the lanes of a warp leave values for each other.
inline constexpr size_t kMailboxBytes = 64 * size_t{kWarp};
void* mailbox();
void wait_for_warp();

}  // namespace standin

extern standin::Index threadIdx, blockIdx, blockDim, gridDim;

namespace standin {

// What each lane of this warp passed. It lasts until this lane next waits for its warp.
template <class T>
const T* gather(const T& own) {
  static_assert(kWarp * sizeof(T) <= kMailboxBytes);
  T* all = static_cast<T*>(mailbox());
  all[threadIdx.x % kWarp] = own;
  wait_for_warp();
  return all;
}

}  // namespace standin
