// Turns rows of GGUF's blocks into a panel; see ops/quantized.h.

#include "backend/cpu/file_layouts.h"
#include "backend/cpu/formats.h"
#include "backend/cpu/kernels.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

ANYDEVICE_INLINE void write_line(uint8_t* first, int64_t line, Words words) {
  write(first + line * kLineBytes, words);
}

// The reverse of codes_of(), for the block whose steps' codes are codes(step).
template <int kBits, class CodesAt>
ANYDEVICE_INLINE void write_codes(uint8_t* to, CodesAt codes) {
  Words lines[kBits];
#pragma GCC unroll 8
  for (int step = 0; step < kBits; ++step) lines[step] = codes(step);
#pragma GCC unroll 6
  for (int step = kBits; step < kBlockSteps; ++step) {
    for_each_piece(kBits, step, [&](int line, int count, int at, int from) {
      lines[line] |= move_bits(codes(step), count, from, at);
    });
  }
#pragma GCC unroll 8
  for (int line = 0; line < kBits; ++line) write_line(to, line, lines[line]);
}

// `to` is the start of a panel's superblock, and `row` the first of a group's.
ANYDEVICE_INLINE void write_head(Encoding e, uint8_t* to, int64_t row, const Head& head) {
  if (e.head_bytes == 1)
    write(to + row, __builtin_convertvector(head.first, Vec<uint8_t, kGroupRows>));
  if (e.head_bytes > 1) write(to + 2 * row, truncate(head.first));
  if (e.head_bytes == 4) write(to + 2 * (kPanelRows + row), truncate(head.second));
  for (int i = 0; i < e.factor_lines; ++i)
    write_line(to + e.factors_start() + 4 * row, i, head.factors[i]);
}

template <QuantizedFormat kFormat>
__attribute__((flatten)) void pack(uint8_t* panel, const uint8_t* from, int64_t rows,
                                   int64_t columns) {
  constexpr Encoding kEncoding = encoding_of(kFormat);
  const int64_t row_bytes = kEncoding.panel_bytes(columns) / kPanelRows;
  for (int64_t first = 0; first < kPanelRows; first += kGroupRows) {
    for (Group group(from, first, rows, row_bytes); group.offset < row_bytes;) {
      uint8_t* to = panel + group.offset * kPanelRows;
      read_superblock<kFormat>(group, [&](const Head& head, int block, const auto& codes) {
        if (block == 0) write_head(kEncoding, to, first, head);
        write_codes<kEncoding.bits>(to + kEncoding.codes_start(block) + 4 * first, codes);
      });
    }
  }
}

}  // namespace

void pack_panel(QuantizedFormat format, uint8_t* panel, const uint8_t* from, int64_t rows,
                int64_t columns) {
  with_format(format, [&](auto tag) { pack<decltype(tag)::kValue>(panel, from, rows, columns); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
