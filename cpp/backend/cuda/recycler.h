// Small blocks of device memory that have been freed, and wait for an allocation of the same size
// on the same stream. The stream orders the two uses, so neither needs a call to the driver.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "backend/cuda/driver.h"

namespace anydevice::cuda {

class Recycler {
 public:
  struct Block {
    Address data;
    size_t bytes;
  };
  using Blocks = std::map<Stream, std::vector<Block>>;

  // Zero if there is none.
  Address take(Stream stream, size_t bytes) {
    const std::lock_guard lock(lock_);
    std::vector<Block>& own = blocks_[stream];
    const auto found = std::find_if(own.rbegin(), own.rend(),
                                    [&](const Block& block) { return block.bytes == bytes; });
    if (found == own.rend()) return 0;
    const Address data = found->data;
    own.erase(std::next(found).base());
    return data;
  }

  // Returns what the caller must free on that stream instead: this block, an older one, or zero.
  Address keep(Stream stream, Block block) {
    if (block.bytes > kLargest) return block.data;
    const std::lock_guard lock(lock_);
    std::vector<Block>& own = blocks_[stream];
    own.push_back(block);
    if (own.size() <= kMostOfAStream) return 0;
    const Address oldest = own.front().data;
    own.erase(own.begin());
    return oldest;
  }

  Blocks take_all() {
    const std::lock_guard lock(lock_);
    return std::exchange(blocks_, {});
  }

 private:
  static constexpr size_t kLargest = 512 << 10;
  static constexpr size_t kMostOfAStream = 64;

  std::mutex lock_;
  // Each stream's, oldest first.
  Blocks blocks_;
};

}  // namespace anydevice::cuda
