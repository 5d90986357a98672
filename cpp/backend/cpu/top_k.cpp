// The k largest values of each row, and their positions.

#include <algorithm>

#include "backend/cpu/elementary.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/span.h"
#include "backend/cpu/split.h"
#include "backend/cpu/tile.h"
#include "ops/loops.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// A copy of a value, so that sorting stays in bounds while other threads write the row.
template <class C>
struct Candidate {
  C value;
  int64_t index;

  // The better one sorts first: NaN, then larger values, then lower indices.
  bool operator<(const Candidate& other) const {
    if (value > other.value) return true;
    if (value < other.value) return false;
    const bool is_nan = value != value;
    return is_nan == (other.value != other.value) ? index < other.index : is_nan;
  }
};

// Integers in the values' order, with one for both zeros and one for every NaN. None is the lowest.
template <class V>
ANYDEVICE_INLINE Signed<V> keys_of(V x) {
  const auto size = Signed<V>(absolute(x));
  return x == x ? (Signed<V>(x) < 0 ? -size : size) : kHighest<Lane<Signed<V>>>;
}

// Keeps the best k of the values that it is fed, in room for `capacity` of them.
template <class T>
class Selection {
  using C = Compute<T>;

 public:
  Selection(Candidate<C>* room, int64_t k, int64_t capacity)
      : room_(room), k_(k), capacity_(capacity) {}

  void feed(const T* run, int64_t count, int64_t first) {
    if (first == 0) estimate_floor(run, count);
    // The best k are all NaN already.
    if (is_trimmed_ && bounds_.beaten != bounds_.beaten) return;
    // The vectors that have a candidate are listed first, without a branch that could not be
    // foreseen.
    constexpr int64_t kChunk = 128;
    for (int64_t start = 0; start < count; start += kChunk * kLanes<C>) {
      int64_t hits[kChunk];
      int64_t found = 0;
      for_each_vector<C>(lesser(kChunk * kLanes<C>, count - start),
                         [&, bounds = bounds_](int64_t i, auto width) {
                           hits[found] = start + i;
                           found += all(bounds.rules_out(load(run + start + i, width))) ? 0 : 1;
                         });
      for (int64_t hit = 0; hit < found; ++hit) {
        const int64_t i = hits[hit];
        if (i + kLanes<C> <= count) {
          take(run + i, first + i, Whole{});
        } else {
          take(run + i, first + i, Part{count - i});
        }
      }
    }
  }

  // The best k, in order.
  const Candidate<C>* finish() {
    // Too few only if another thread changed the row after the floor was estimated.
    while (held_ < k_) room_[held_++] = {bounds_.floor, 0};
    if constexpr (kIsFloat<T>) {
      if (!is_trimmed_ && held_ <= kRanked) return rank();
    }
    if (held_ > 2 * k_) trim();
    std::sort(room_, room_ + held_);
    return room_;
  }

 private:
  // The most candidates that rank() takes.
  static constexpr int64_t kRanked = 48;

  static constexpr C kLeast = kIsFloat<T> ? -kInfinity<C> : std::numeric_limits<C>::lowest();

  // Nothing below `floor` can be among the best. Nor can a later value that is at most `beaten`,
  // since ties go to the earlier. NaN rules out none, and integers only raise the floor.
  struct Bounds {
    C floor = kLeast;
    C beaten = std::numeric_limits<C>::quiet_NaN();

    ANYDEVICE_INLINE auto rules_out(Vec<C> x) const {
      if constexpr (!kIsFloat<T>) return x < floor;
      return (x < floor) | (x <= beaten);
    }
  };

  template <class Width>
  ANYDEVICE_INLINE void take(const T* values, int64_t first, Width width) {
    const Vec<C> x = load(values, width);
    // One bit for each lane.
    constexpr uint64_t kFirstBytes = ~uint64_t{0} / ((1U << sizeof(C)) - 1);
    uint64_t wanted = mask_bits(pad(~bounds_.rules_out(x), width, 0)) & kFirstBytes;
    for (; wanted != 0; wanted &= wanted - 1) {
      const int lane = __builtin_ctzll(wanted) / sizeof(C);
      room_[held_++] = {x[lane], first + lane};
    }
    if (held_ >= capacity_) trim();
  }

  // Sorts a few candidates that are in the order of their positions, by counting those that come
  // before each.
  const Candidate<C>* rank() {
    using Keys = Signed<Vec<C>>;
    Lane<Keys> keys[kRanked];
    for (int64_t i = 0; i < held_; ++i) keys[i] = keys_of(Vec<C, 1>{room_[i].value})[0];
    for_each_vector<C>(held_, [&](int64_t first, auto width) {
      const Keys own = load(keys + first, width);
      Keys places = count_up<Keys>() + static_cast<Lane<Keys>>(first);
      Keys ranks{};
      // An earlier key that is equal counts too.
      for (int64_t i = 0; i < held_; ++i, places -= 1) ranks -= keys[i] > own + (places > 0);
      for (int64_t i = first; i < lesser(held_, first + kLanes<C>); ++i)
        ranked_[ranks[i - first]] = room_[i];
    });
    return ranked_;
  }

  // The k-th best of the maxima of disjoint groups is a value that at least k others reach.
  void estimate_floor(const T* run, int64_t count) {
    constexpr int64_t kGroups = 32;
    constexpr int64_t kVectors = kGroups / kLanes<C>;
    if (k_ > kGroups / 2 || count < 4 * kGroups) return;
    Vec<C> maxima[kVectors];
#pragma GCC unroll 16
    for (auto& so_far : maxima) so_far = splat<Vec<C>>(kLeast);
    for (int64_t i = 0; i + kGroups <= count; i += kGroups) {
#pragma GCC unroll 16
      for (int64_t v = 0; v < kVectors; ++v) {
        maxima[v] = max_or_second(load(run + i + v * kLanes<C>), maxima[v]);
      }
    }
    C values[kGroups];
#pragma GCC unroll 16
    for (int64_t v = 0; v < kVectors; ++v) store(values + v * kLanes<C>, maxima[v]);
    Signed<Vec<C>> reached_by[kVectors] = {};
    for (const C value : values) {
#pragma GCC unroll 16
      for (int64_t v = 0; v < kVectors; ++v) reached_by[v] -= value >= maxima[v];
    }
    auto best = splat<Vec<C>>(bounds_.floor);
#pragma GCC unroll 16
    for (int64_t v = 0; v < kVectors; ++v) {
      best = reached_by[v] >= static_cast<int>(k_) ? max_or_second(best, maxima[v]) : best;
    }
    bounds_.floor = fold(best, [](auto a, auto b) { return max_or_second(a, b); });
  }

  void trim() {
    std::nth_element(room_, room_ + k_ - 1, room_ + held_);
    held_ = k_;
    bounds_.beaten = room_[k_ - 1].value;
    if constexpr (!kIsFloat<T>) bounds_.floor = lesser<C>(bounds_.beaten, kHighest<C> - 1) + 1;
    is_trimmed_ = true;
  }

  Candidate<C>* room_;
  int64_t k_;
  int64_t capacity_;
  int64_t held_ = 0;
  Bounds bounds_;
  bool is_trimmed_ = false;
  Candidate<C> ranked_[kRanked];
};

// The rows that pick_best() takes.
constexpr int64_t kShortRow = 256;

// Finds the best value k times over, which for a short row is quicker than sorting candidates.
template <class T>
void pick_best(Candidate<Compute<T>>* best, int64_t k, const T* row, int64_t count) {
  using C = Compute<T>;
  using Keys = Signed<Vec<C>>;
  using Key = Lane<Keys>;
  constexpr int64_t kStep = kLanes<C>;
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  // The lowest key marks what has been taken.
  Keys keys[kShortRow / kStep];
  Keys largest = splat<Keys>(kLowest<Key>);
  for_each_vector<C>(count, [&](int64_t i, auto width) {
    const Keys key = keys_of(load(row + i, width));
    largest = larger(largest, keys[i / kStep] = pad(key, width, kLowest<Key>));
  });
  const int64_t vectors = ceil_div(count, kStep);
  for (int64_t taken = 0; taken < k; ++taken) {
    const Key wanted = fold(largest, larger);
    // The first place of that key is the largest of the negated places.
    Keys places = -count_up<Keys>();
    Keys found = splat<Keys>(kLowest<Key>);
    for (int64_t v = 0; v < vectors; ++v, places -= Key{kStep})
      found = larger(found, keys[v] == wanted ? places : found);
    const Key place = -fold(found, larger);
    best[taken] = {load_one(row + place), place};
    if (taken + 1 == k) return;
    Keys& own = keys[place / kStep];
    own = count_up<Keys>() == place % Key{kStep} ? kLowest<Key> : own;
    largest = keys[0];
    for (int64_t v = 1; v < vectors; ++v) largest = larger(largest, keys[v]);
  }
}

template <class T>
void run_top_k(const TopKCall& call) {
  using C = Compute<T>;
  constexpr int64_t kPiece = 4096;
  const RowLoops loops = loops_of(as_sort(call));
  const Loop::Level row = loops.row;
  const int64_t k = call.values.size(call.axis);
  // Rows that lie side by side are gathered a cache line's worth at a time.
  const Loop::Level line = loops.rows.level(0);
  const bool gathers = row.stride[1] != 1 && line.stride[1] == 1 && row.size <= kPiece;
  const int64_t batch = gathers ? kCacheLine / sizeof(T) : 1;
  const int64_t pitch = (ceil_div(row.size * sizeof(T), kCacheLine) | 1) * kCacheLine / sizeof(T);
  const int64_t grain = round_up(ceil_div(kGrain / 2, row.size), batch);
  const int64_t capacity = lesser(row.size, 2 * k + 32) + 1;
  const int64_t room = round_up(capacity + kLanes<C>, 4);
  const int64_t gathered_size = gathers ? batch * pitch * sizeof(T) / sizeof(Candidate<C>) : 0;

  const auto run_rows = [&](int64_t begin, int64_t end, Candidate<C>* scratch) {
    alignas(kCacheLine) T dense[kPiece];
    T* const gathered = reinterpret_cast<T*>(scratch + room);
    int64_t gathered_first = begin;
    int64_t gathered_end = begin;
    for (int64_t next = begin; next < end; ++next) {
      const Loop::Offsets at = loops.rows.at(next);
      if (gathers && next == gathered_end) {
        const int64_t count = lesser(batch, lesser(end - next, line.size - next % line.size));
        copy_tile({gathered, pitch, 1}, {call.x.data<T>() + at.of[1], 1, row.stride[1]}, count,
                  row.size, sizeof(T));
        gathered_first = next;
        gathered_end = next + count;
      }
      const auto piece = [&](int64_t first, int64_t count) -> const T* {
        if (gathers) return gathered + (next - gathered_first) * pitch;
        T* run = call.x.data<T>() + at.of[1] + first * row.stride[1];
        if (row.stride[1] == 1) return run;
        copy_tile({dense, 0, 1}, {run, 0, row.stride[1]}, 1, count, sizeof(T));
        return dense;
      };
      Selection<T> selection(scratch, k, capacity);
      const Candidate<C>* best = scratch;
      if (kIsFloat<T> && row.size <= kShortRow && k * row.size <= 8 * kShortRow) {
        if constexpr (kIsFloat<T>) pick_best(scratch, k, piece(0, row.size), row.size);
      } else {
        for (int64_t first = 0; first < row.size; first += kPiece) {
          const int64_t count = lesser(kPiece, row.size - first);
          selection.feed(piece(first, count), count, first);
        }
        best = selection.finish();
      }
      for (int64_t i = 0; i < k; ++i) {
        store_one(call.values.data<T>() + at.of[0] + i * row.stride[0], best[i].value);
        write(call.positions.data<int64_t>() + at.of[2] + i * row.stride[2], best[i].index);
      }
    }
  };
  parallel_with_scratch<Candidate<C>>(call.context, loops.rows.count(), grain, room + gathered_size,
                                      run_rows);
}

}  // namespace

void compute(const TopKCall& call) {
  if (call.x.dtype() == DType::Int64) return run_top_k<int64_t>(call);
  with_float(call.x.dtype(), [&](auto tag) { run_top_k<typename decltype(tag)::type>(call); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
