// The lines of a quantized block hold every code of each width that formats.def may declare.

#include <cstdio>
#include <initializer_list>

#include "ops/quantized.h"

using namespace anydevice;

// Whether a block whose only set bit is `bit` of the codes of `step` reads back as just that.
bool reads_back(int bits, int step, int bit) {
  const uint32_t codes = 0x01010101U << bit;
  uint32_t lines[8] = {};
  if (step < bits) {
    lines[step] = codes;
  } else {
    for_each_piece(bits, step, [&](int line, int count, int at, int from) {
      lines[line] |= move_bits(codes, count, from, at);
    });
  }
  const auto line = [&](int number) { return number < bits ? lines[number] : ~0U; };
  for (int other = 0; other < kBlockSteps; ++other) {
    if (codes_of(bits, other, line) != (other == step ? codes : 0)) return false;
  }
  return true;
}

int main() {
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    bool all = true;
    for (int place = 0; place < kBlockSteps * bits; ++place) {
      all = all && reads_back(bits, place / bits, place % bits);
    }
    if (all) std::printf("%d ", bits);
  }
}
