// Random bits.

#include "ops/random.h"
#include "backend/cpu/host/grain.h"
#include "backend/cpu/kernels.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

void compute(const RandomCall& call) {
  const RandomParams p{call.out.data<int32_t>(), call.draw.data<int64_t>(), call.out.numel(),
                       call.seed, static_cast<int>(call.bits)};
  call.context.parallel_for(p.blocks(), kGrain / 32, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) p.write_block(block);
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
