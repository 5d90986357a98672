// How many streams each thread reads a one-row product's weights in. Some CPUs' memory delivers
// most for one ordered stream, and others' for four distant ones. The results are the same, so now
// and then products try both ways, and the faster is kept.
#pragma once

#include <cstdint>

namespace anydevice::cpu {

// Lives for as long as one product takes.
class Reading {
 public:
  explicit Reading(int64_t bytes);
  ~Reading();
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

  // 1 or kStreams.
  int streams() const;

 private:
  int64_t bytes_;
  bool several_;
  // In nanoseconds, or 0 if this product is no trial.
  int64_t start_ = 0;
};

}  // namespace anydevice::cpu
