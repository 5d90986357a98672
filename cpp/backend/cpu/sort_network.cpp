#include "backend/cpu/sort_network.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// kLevels levels of the merge of `size` keys, of which the last compares keys `distance` apart.
template <int kLevels, bool kDescending>
ANYDEVICE_INLINE void merge_levels(SortKeys* keys, int64_t size, int64_t distance) {
  constexpr int kCount = 1 << kLevels;
  for (SortKeys* block = keys; block < keys + size; block += kCount * distance) {
    for (SortKeys* first = block; first < block + distance; ++first) {
      SortKeys own[kCount];
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) own[i] = first[i * distance];
#pragma GCC unroll 32
      for (int step = 0; step < kLevels * kCount; ++step) {
        const int i = step % kCount;
        const int j = i | kCount / 2 >> step / kCount;
        if (i == j) continue;
        const SortKeys low = min_or_second(own[i], own[j]);
        own[kDescending ? i : j] = max_or_second(own[i], own[j]);
        own[kDescending ? j : i] = low;
      }
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) first[i * distance] = own[i];
    }
  }
}

// Sorts keys that rise and then fall. It goes depth first, so that most passes are in the cache.
template <bool kDescending>
void merge(SortKeys* keys, int64_t size) {  // NOLINT(misc-no-recursion): a few levels deep
  const int levels = (__builtin_ctzll(size) - 1) % 3 + 1;
  const int64_t part = size >> levels;
  if (levels == 1) merge_levels<1, kDescending>(keys, size, part);
  if (levels == 2) merge_levels<2, kDescending>(keys, size, part);
  if (levels == 3) merge_levels<3, kDescending>(keys, size, part);
  if (part > 64) {
    for (int64_t first = 0; first < size; first += part) merge<kDescending>(keys + first, part);
    return;
  }
  if (part == 64) merge_levels<3, kDescending>(keys, size, 8);
  if (part >= 8) merge_levels<3, kDescending>(keys, size, 1);
}

template <bool kDescending>
void sort_keys(SortKeys* keys, int64_t size) {  // NOLINT(misc-no-recursion): likewise
  if (size == 8) {
    merge_levels<1, false>(keys, 2, 1);
    merge_levels<1, true>(keys + 2, 2, 1);
    merge_levels<1, false>(keys + 4, 2, 1);
    merge_levels<1, true>(keys + 6, 2, 1);
    merge_levels<2, false>(keys, 4, 1);
    merge_levels<2, true>(keys + 4, 4, 1);
    return merge_levels<3, kDescending>(keys, 8, 1);
  }
  if (size > 2) {
    sort_keys<false>(keys, size / 2);
    sort_keys<true>(keys + size / 2, size / 2);
  }
  merge<kDescending>(keys, size);
}

}  // namespace

bool sort_side_by_side(Tile out, Tile in, int64_t length, int64_t rows, SortOrder order,
                       SortKeys* room) {
  const Tile dense{room, kLanes<int32_t>, 1};
  if (rows < kLanes<int32_t>) std::memset(room, 0, length * sizeof *room);
  copy_tile(dense, in, length, rows, sizeof(int32_t));
  // Turns values into signed keys, and back.
  const bool is_float = order.infinity != 0;
  const int32_t of_negative = is_float ? kHighest<int32_t> : 0;
  const auto of_all = static_cast<int32_t>((order.sign ^ 0x80000000) ^ order.reverse);
  const auto in_order = [=](SortKeys v) { return v ^ (v >> 31 & of_negative); };

  SortKeys ties{};
  for (int64_t i = 0; i < length; ++i) {
    ties |= (room[i] == kLowest<int32_t>) | ((room[i] & kHighest<int32_t>) > 0x7f800000);
    room[i] = in_order(room[i]) ^ of_all;
  }
  if (is_float && any(ties)) return false;
  const int64_t size = network_size(length);
  for (int64_t i = length; i < size; ++i) room[i] = splat<SortKeys>(kHighest<int32_t>);
  sort_keys<false>(room, size);
  for (int64_t i = 0; i < length; ++i) room[i] = in_order(room[i] ^ of_all);
  copy_tile(out, dense, length, rows, sizeof(int32_t));
  return true;
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
