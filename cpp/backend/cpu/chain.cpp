// A chain of elementwise ops. Their own kernels take turns on a piece that stays in the cache.

#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "ops/fused.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

constexpr int64_t kPiece = 1024;

struct Chain {
  int count;
  Link links[Link::kMost];
  RunKernel kernels[Link::kMost];
  LinkNumbers numbers;
};

// The run's number is the chain.
void run_chain(const Run& run) {
  const Chain& chain = *static_cast<const Chain*>(run.number.value);
  alignas(64) float piece[kPiece];
  for (int64_t first = 0; first < run.count; first += kPiece) {
    const auto input = [&](int number) -> const void* {
      return static_cast<const char*>(run.in[number]) + first * sizeof(float);
    };
    const void* so_far = input(0);
    for (int number = 0; number < chain.count; ++number, so_far = piece) {
      const Link link = chain.links[number];
      const bool is_last = number + 1 == chain.count;
      void* out =
          is_last ? static_cast<void*>(static_cast<char*>(run.out) + first * sizeof(float)) : piece;
      Run step{out, {so_far, so_far}, lesser(kPiece, run.count - first), is_last && run.streaming};
      if (link.other == Link::kNumber) {
        step.number = {link.swapped ? 0 : 1, &chain.numbers.of[number]};
      } else if (link.other != Link::kItself) {
        step.in[link.swapped ? 0 : 1] = input(link.other);
      }
      chain.kernels[number](step);
    }
  }
}

}  // namespace

void compute(const ChainCall& call) {
  Chain chain{0, {}, {}, numbers_of(call)};
  for (Link link{}; !(link = Link::at(call.links, chain.count)).is_end(); ++chain.count) {
    chain.links[chain.count] = link;
    chain.kernels[chain.count] = is_binary_link(link.op) ? float_binary_kernel(link.op)
                                                         : unary_kernel(link.op, DType::Float32);
  }
  map(elementwise(call), run_chain, chain.count, 0, {-1, &chain});
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
