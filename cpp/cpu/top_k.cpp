// The k largest values of each row, and their positions.

#include <algorithm>

#include "common/plan.h"
#include "cpu/elementary.h"
#include "cpu/kernels.h"
#include "cpu/span.h"
#include "cpu/split.h"
#include "cpu/tile.h"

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

// Keeps the best k of the values that it is fed, in room for `capacity` of them.
template <class T>
class Selection {
  using C = Compute<T>;

 public:
  Selection(Candidate<C>* room, int64_t k, int64_t capacity)
      : room_(room), k_(k), capacity_(capacity) {}

  void feed(const T* run, int64_t count, int64_t first) {
    if (first == 0) estimate_floor(run, count);
    if (is_full_of_nan_) return;
    for_each_vector<C>(count, [&](int64_t i, auto width) {
      const Vec<C> x = load(run + i, width);
      const auto wanted = ((x < floor_) | (x <= beaten_)) == 0;
      if (!any(wanted)) return;
      for (int64_t lane = 0; lane < lesser(kLanes<C>, count - i); ++lane) {
        room_[held_] = {x[lane], first + i + lane};
        held_ -= wanted[lane];
      }
      if (held_ >= capacity_) trim();
    });
  }

  // The best k, in order.
  const Candidate<C>* finish() {
    // Too few only if another thread changed the row after the floor was estimated.
    while (held_ < k_) room_[held_++] = {floor_, 0};
    if (held_ > 2 * k_) trim();
    std::sort(room_, room_ + held_);
    return room_;
  }

 private:
  // The k-th best of the maxima of disjoint groups is a value that at least k others reach.
  void estimate_floor(const T* run, int64_t count) {
    constexpr int64_t kGroups = 32;
    constexpr int64_t kVectors = kGroups / kLanes<C>;
    if (k_ > kGroups / 2 || count < 4 * kGroups) return;
    Vec<C> maxima[kVectors];
    for (auto& so_far : maxima) so_far = splat<Vec<C>>(-kInfinity<C>);
    for (int64_t i = 0; i + kGroups <= count; i += kGroups) {
      for (int64_t v = 0; v < kVectors; ++v) {
        maxima[v] = max_or_second(load(run + i + v * kLanes<C>), maxima[v]);
      }
    }
    C values[kGroups];
    std::memcpy(values, maxima, sizeof values);
    Signed<Vec<C>> reached_by[kVectors] = {};
    for (const C value : values) {
      for (int64_t v = 0; v < kVectors; ++v) reached_by[v] -= value >= maxima[v];
    }
    auto best = splat<Vec<C>>(floor_);
    for (int64_t v = 0; v < kVectors; ++v) {
      best = reached_by[v] >= static_cast<int>(k_) ? max_or_second(best, maxima[v]) : best;
    }
    floor_ = fold(best, [](auto a, auto b) { return max_or_second(a, b); });
  }

  void trim() {
    std::nth_element(room_, room_ + k_ - 1, room_ + held_);
    held_ = k_;
    beaten_ = room_[k_ - 1].value;
    is_full_of_nan_ = beaten_ != beaten_;
  }

  Candidate<C>* room_;
  int64_t k_;
  int64_t capacity_;
  int64_t held_ = 0;
  // Nothing below this can be among the best.
  C floor_ = -kInfinity<C>;
  // Nor can a later value that is at most this, since ties go to the earlier. NaN rules out none.
  C beaten_ = std::numeric_limits<C>::quiet_NaN();
  bool is_full_of_nan_ = false;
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
  // Integers in the values' order, with one for both zeros and one for every NaN. None is the
  // lowest integer, which marks what has been taken.
  Keys keys[kShortRow / kStep];
  Keys largest = splat<Keys>(kLowest<Key>);
  for_each_vector<C>(count, [&](int64_t i, auto width) {
    const Vec<C> x = load(row + i, width);
    const auto size = Keys(absolute(x));
    const Keys key = x == x ? (Keys(x) < 0 ? -size : size) : kHighest<Key>;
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
void run_top_k(const Call& call) {
  using C = Compute<T>;
  constexpr int64_t kPiece = 4096;
  const RowPlan plan = plan_rows(call);
  const Loop::Level row = plan.row;
  const int64_t k = call.outputs[0].size(call.axis());
  const int64_t rows = plan.rows.count();
  const int64_t grain = ceil_div(kGrain / 2, row.size);
  const int64_t capacity = lesser(row.size, 2 * k + 32) + 1;
  const int64_t room = round_up(capacity + kLanes<C>, 4);

  const auto run_rows = [&](int64_t begin, int64_t end, Candidate<C>* scratch) {
    alignas(kCacheLine) T dense[kPiece];
    for (int64_t next = begin; next < end; ++next) {
      const Loop::Offsets at = plan.rows.at(next);
      const auto piece = [&](int64_t first, int64_t count) -> const T* {
        T* run = call.inputs[0].data<T>() + at.of[1] + first * row.stride[1];
        if (row.stride[1] == 1) return run;
        copy_tile({dense, 0, 1}, {run, 0, row.stride[1]}, 1, count, sizeof(T));
        return dense;
      };
      const Candidate<C>* best = scratch;
      if (row.size <= kShortRow && k * row.size <= 8 * kShortRow) {
        pick_best(scratch, k, piece(0, row.size), row.size);
      } else {
        Selection<T> selection(scratch, k, capacity);
        for (int64_t first = 0; first < row.size; first += kPiece) {
          const int64_t count = lesser(kPiece, row.size - first);
          selection.feed(piece(first, count), count, first);
        }
        best = selection.finish();
      }
      for (int64_t i = 0; i < k; ++i) {
        store_one(call.outputs[0].data<T>() + at.of[0] + i * row.stride[0], best[i].value);
        write(call.outputs[1].data<int64_t>() + at.of[2] + i * row.stride[2], best[i].index);
      }
    }
  };
  parallel_with_scratch<Candidate<C>>(call.context, rows, grain, room, run_rows);
}

}  // namespace

void top_k(const Call& call) {
  with_float(call.inputs[0].dtype(),
             [&](auto tag) { run_top_k<typename decltype(tag)::type>(call); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
