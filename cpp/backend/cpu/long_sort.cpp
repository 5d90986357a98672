#include "backend/cpu/long_sort.h"

#include "backend/cpu/simd.h"
#include "ops/element_types.h"
#include "ops/sort_key.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// A copy of a value's key, so that sorting stays in bounds while other threads write the row.
template <class Bits>
struct Key {
  Bits key;
};

template <class Bits>
struct PlacedKey {
  Bits key;
  uint32_t position;
};

struct LongRow {
  int64_t size;
  int64_t in_stride;
  int64_t out_stride;
  SortOrder order;
  bool gives_positions;
};

// What a piece of the row has found of its keys.
struct Survey {
  uint64_t in_any;
  uint64_t in_all;
  // Whether some key does not give its value back, as those of -0 and NaN do not.
  bool loses_bits;
};

template <class Bits>
class Sorter {
 public:
  Sorter(const Context& context, const LongRow& row)
      : context_(context),
        row_(row),
        pieces_(lesser<int64_t>(context.threads(), ceil_div(row.size, kLongRow / 2))),
        memory_(context.scratch<PlacedKey<Bits>>(2 * row.size)),
        surveys_(context.scratch<Survey>(pieces_)),
        counts_(context.scratch<uint32_t>(pieces_ * 256)) {}

  void sort(const Bits* in, void* out) const {
    // Values alone need no positions, which halves what each pass moves.
    if (!row_.gives_positions) {
      auto* keys = reinterpret_cast<Key<Bits>*>(memory_);
      if (const Survey all = fill(keys, in); !all.loses_bits) {
        return emit(in_order(keys, all), static_cast<Bits*>(out),
                    [order = row_.order](Key<Bits> entry) { return order.value(entry.key); });
      }
    }
    const PlacedKey<Bits>* sorted = in_order(memory_, fill(memory_, in));
    if (row_.gives_positions) {
      emit(sorted, static_cast<int64_t*>(out),
           [](PlacedKey<Bits> entry) -> int64_t { return entry.position; });
    } else {
      emit(sorted, static_cast<Bits*>(out), [in, stride = row_.in_stride](PlacedKey<Bits> entry) {
        return read<Bits>(in + entry.position * stride);
      });
    }
  }

 private:
  // Calls body(piece, begin, end) for each thread's piece of the row.
  template <class Body>
  void each_piece(Body body) const {
    const int64_t length = ceil_div(row_.size, pieces_);
    context_.parallel_tasks(pieces_, [&](int64_t piece, int /*worker*/) {
      body(piece, piece * length, lesser(row_.size, (piece + 1) * length));
    });
  }

  template <class Entry>
  Survey fill(Entry* entries, const Bits* in) const {
    each_piece([&](int64_t piece, int64_t begin, int64_t end) {
      const SortOrder order = row_.order;
      const int64_t stride = row_.in_stride;
      Bits in_any = 0;
      Bits in_all = kHighest<Bits>;
      Bits lost = 0;
      for (int64_t i = begin; i < end; ++i) {
        const auto value = read<Bits>(in + i * stride);
        const Bits key = entries[i].key = order.key(value);
        if constexpr (kSame<Entry, PlacedKey<Bits>>) entries[i].position = static_cast<uint32_t>(i);
        in_any |= key;
        in_all &= key;
        lost |= order.value(key) ^ value;
      }
      surveys_[piece] = {in_any, in_all, lost != 0};
    });
    Survey all = surveys_[0];
    for (int64_t piece = 1; piece < pieces_; ++piece) {
      const Survey next = surveys_[piece];
      all = {all.in_any | next.in_any, all.in_all & next.in_all, all.loses_bits || next.loses_bits};
    }
    return all;
  }

  // A radix sort, from the lowest byte up. The array has room for the row twice.
  template <class Entry>
  const Entry* in_order(Entry* entries, Survey survey) const {
    Entry* spare = entries + row_.size;
    for (int shift = 0; shift < 8 * static_cast<int>(sizeof(Bits)); shift += 8) {
      if (((survey.in_any ^ survey.in_all) >> shift & 255) == 0) continue;
      const auto digit = [shift](Entry entry) { return entry.key >> shift & 255; };
      each_piece([=](int64_t piece, int64_t begin, int64_t end) {
        // With several tables, a run of equal digits does not wait for its own counts.
        uint32_t counts[4][256] = {};
        for (int64_t i = begin; i < end; ++i) ++counts[i & 3][digit(entries[i])];
        for (int bin = 0; bin < 256; ++bin)
          counts_[piece * 256 + bin] =
              counts[0][bin] + counts[1][bin] + counts[2][bin] + counts[3][bin];
      });
      uint32_t before = 0;
      for (int64_t turn = 0; turn < 256 * pieces_; ++turn) {
        uint32_t& count = counts_[turn % pieces_ * 256 + turn / pieces_];
        before += count;
        count = before - count;
      }
      each_piece([=](int64_t piece, int64_t begin, int64_t end) {
        uint32_t next[256];
        std::memcpy(next, counts_ + piece * 256, sizeof next);
#pragma GCC unroll 4
        for (int64_t i = begin; i < end; ++i) {
          const Entry entry = entries[i];
          spare[next[digit(entry)]++] = entry;
        }
      });
      Entry* const sorted = spare;
      spare = entries;
      entries = sorted;
    }
    return entries;
  }

  template <class Entry, class Result, class Read>
  void emit(const Entry* sorted, Result* out, Read result_of) const {
    each_piece([=, stride = row_.out_stride](int64_t /*piece*/, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) write<Result>(out + i * stride, result_of(sorted[i]));
    });
  }

  const Context& context_;
  LongRow row_;
  int64_t pieces_;
  PlacedKey<Bits>* memory_;
  Survey* surveys_;
  uint32_t* counts_;
};

}  // namespace

void sort_long_rows(const SortCall& call, const RowLoops& loops) {
  const TensorView& out = call.positions != nullptr ? *call.positions : *call.values;
  const LongRow row{loops.row.size, loops.row.stride[1], loops.row.stride[0],
                    sort_order(call.x.dtype(), call.descending), call.positions != nullptr};
  with_bits(call.x.itemsize(), [&](auto tag) {
    using Bits = typename decltype(tag)::type;
    const Sorter<Bits> sorter(call.context, row);
    for (int64_t next = 0; next < loops.rows.count(); ++next) {
      const Loop::Offsets at = loops.rows.at(next);
      sorter.sort(call.x.data<Bits>() + at.of[1], out.data<char>() + at.of[0] * out.itemsize());
    }
  });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
