// Stable sorts of each row: a radix sort of the values' keys, from the lowest byte up. Where
// only values are wanted from many rows, sort_network.h is quicker. long_sort.h is for a few long
// rows.

#include "backend/cpu/kernels.h"
#include "backend/cpu/long_sort.h"
#include "backend/cpu/sort_network.h"
#include "backend/cpu/span.h"
#include "backend/cpu/split.h"
#include "ops/loops.h"
#include "ops/sort_key.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Up to this length, counting the keys below each is quicker than the passes of a radix sort.
template <class Bits>
inline constexpr int64_t kShortRow = lesser<int64_t>(96, 8 * kLanes<Bits>);

// The network takes more steps for each value as rows grow.
constexpr int64_t kLongestNetwork = 1 << 14;

// A copy of a value's key, so that sorting stays in bounds while other threads write the row.
template <class Bits, class Position>
struct Item {
  Bits key;
  Position position;
};

// Each of these two sorts puts `items` in order, in one of the two arrays, and returns that one.

template <class Bits, class Position>
const Item<Bits, Position>* rank_sort(Item<Bits, Position>* items, Item<Bits, Position>* spare,
                                      int64_t count) {
  using V = Vec<Bits>;
  for (int64_t first = 0; first < count; first += kLanes<Bits>) {
    const int64_t end = lesser(count, first + kLanes<Bits>);
    V keys{};
    for (int64_t i = first; i < end; ++i) keys[i - first] = items[i].key;
    // An equal key counts only if it is earlier in the row.
    Signed<V> ranks{};
    for (int64_t i = 0; i < first; ++i) ranks -= items[i].key <= keys;
    for (int64_t i = first; i < end; ++i) {
      const auto earlier = count_up<V>() > static_cast<Bits>(i - first);
      ranks -= (items[i].key < keys) | ((items[i].key == keys) & earlier);
    }
    for (int64_t i = end; i < count; ++i) ranks -= items[i].key < keys;
    for (int64_t i = first; i < end; ++i) spare[bits(ranks)[i - first]] = items[i];
  }
  return spare;
}

template <class Bits, class Position>
const Item<Bits, Position>* radix_sort(Item<Bits, Position>* items, Item<Bits, Position>* spare,
                                       int64_t count) {
  constexpr int kBytes = sizeof(Bits);
  Position counts[kBytes][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    const Bits key = items[i].key;
#pragma GCC unroll 8
    for (int byte = 0; byte < kBytes; ++byte) ++counts[byte][key >> 8 * byte & 255];
  }
  for (int byte = 0; byte < kBytes; ++byte) {
    const auto digit = [byte](Bits key) { return key >> 8 * byte & 255; };
    Position* next = counts[byte];
    // A byte that all keys share changes nothing.
    if (static_cast<int64_t>(next[digit(items[0].key)]) == count) continue;
    Position before = 0;
    for (int bin = 0; bin < 256; ++bin) {
      const Position own = next[bin];
      next[bin] = before;
      before += own;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const auto item = items[i];
      spare[next[digit(item.key)]++] = item;
    }
    auto* const sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}

template <class Bits, class Position>
void sort_rows(const SortCall& call) {
  using Entry = Item<Bits, Position>;
  const RowLoops loops = loops_of(call);
  const Loop::Level row = loops.row;
  const SortOrder order = sort_order(call.x.dtype(), call.descending);
  const auto run_rows = [&, row, order](int64_t begin, int64_t end, Entry* items) {
    for (int64_t next = begin; next < end; ++next) {
      const Loop::Offsets at = loops.rows.at(next);
      const Bits* in = call.x.data<Bits>() + at.of[1];
      for (int64_t i = 0; i < row.size; ++i) {
        items[i] = {order.key(read<Bits>(in + i * row.stride[1])), static_cast<Position>(i)};
      }
      const Entry* sorted = row.size <= kShortRow<Bits>
                                ? rank_sort(items, items + row.size, row.size)
                                : radix_sort(items, items + row.size, row.size);
      if (call.positions != nullptr) {
        int64_t* out = call.positions->data<int64_t>() + at.of[0];
        for (int64_t i = 0; i < row.size; ++i) {
          write<int64_t>(out + i * row.stride[0], sorted[i].position);
        }
      } else {
        Bits* out = call.values->data<Bits>() + at.of[0];
        for (int64_t i = 0; i < row.size; ++i) {
          const auto from = static_cast<int64_t>(sorted[i].position) * row.stride[1];
          write(out + i * row.stride[0], read<Bits>(in + from));
        }
      }
    }
  };
  const Loop::Level line = loops.rows.level(0);
  constexpr int64_t kGroup = kLanes<int32_t>;
  if (sizeof(Bits) != 4 || call.positions != nullptr || 2 * line.size < kGroup ||
      row.size > kLongestNetwork) {
    parallel_with_scratch<Entry>(call.context, loops.rows.count(), ceil_div(kGrain / 16, row.size),
                                 2 * row.size, run_rows);
    return;
  }
  const int64_t groups = ceil_div(line.size, kGroup);
  const auto run_groups = [&](int64_t begin, int64_t end, int32_t* room) {
    for (int64_t next = begin; next < end; ++next) {
      const int64_t first = next / groups * line.size + next % groups * kGroup;
      const int64_t count = lesser(kGroup, line.size - next % groups * kGroup);
      const Loop::Offsets at = loops.rows.at(first);
      if (!sort_side_by_side({call.values->data<Bits>() + at.of[0], row.stride[0], line.stride[0]},
                             {call.x.data<Bits>() + at.of[1], row.stride[1], line.stride[1]},
                             row.size, count, order, reinterpret_cast<SortKeys*>(room))) {
        run_rows(first, first + count, reinterpret_cast<Entry*>(room));
      }
    }
  };
  // That is room for two entries of each value too.
  parallel_with_scratch<int32_t>(call.context, loops.rows.count(1) * groups,
                                 ceil_div(kGrain / 4 / kGroup, row.size),
                                 network_size(row.size) * kGroup, run_groups);
}

}  // namespace

void compute(const SortCall& call) {
  if (const int64_t size = call.x.size(call.axis);
      size >= kLongRow && size <= kHighest<uint32_t> &&
      call.x.numel() / size < 4 * call.context.threads())
    return sort_long_rows(call, loops_of(call));
  with_bits(call.x.itemsize(), [&](auto tag) {
    using Bits = typename decltype(tag)::type;
    const bool is_long = call.x.size(call.axis) > kHighest<uint32_t>;
    (is_long ? sort_rows<Bits, uint64_t> : sort_rows<Bits, uint32_t>)(call);
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
