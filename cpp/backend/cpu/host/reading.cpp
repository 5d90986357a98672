#include "backend/cpu/host/reading.h"

#include <atomic>
#include <chrono>

#include "backend/cpu/host/dots.h"

namespace anydevice::cpu {
namespace {

// The time of a smaller product says little about the memory.
constexpr int64_t kSmallestTrial = int64_t{256} << 10;
// Of each kPeriod products, the first kTrials are timed.
constexpr uint64_t kTrials = 128;
constexpr uint64_t kPeriod = 8192;

// Products on other threads may mix their figures in, which at worst picks the slower way.
constexpr auto kRelaxed = std::memory_order_relaxed;
std::atomic<uint64_t> products{0};
std::atomic<bool> prefers_several{false};
// For each way, the sum of its trials' rates in bytes a microsecond. One interrupted trial cannot
// spoil that, as it would a sum of times.
std::atomic<int64_t> rates[2];

int64_t now() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace

Reading::Reading(int64_t bytes) : bytes_(bytes), several_(prefers_several.load(kRelaxed)) {
  if (bytes < kSmallestTrial) return;
  const uint64_t number = products.fetch_add(1, kRelaxed) % kPeriod;
  if (number < kTrials) {
    // The parity of the bits has no period, so a model's repeated shapes fall to both ways alike.
    several_ = __builtin_parityll(number) != 0;
    start_ = now();
  } else if (number == kTrials) {
    prefers_several.store(rates[1].exchange(0, kRelaxed) > rates[0].exchange(0, kRelaxed),
                          kRelaxed);
  }
}

Reading::~Reading() {
  if (start_ != 0)
    rates[several_ ? 1 : 0].fetch_add(bytes_ * 1000 / (now() - start_ + 1), kRelaxed);
}

int Reading::streams() const { return several_ ? kStreams : 1; }

}  // namespace anydevice::cpu
