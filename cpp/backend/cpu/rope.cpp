// Rotary position embedding. A task finds one position's sines and cosines, and then turns that
// position in every head.

#include "ops/rope.h"
#include "backend/cpu/elementary.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// The most pairs that are turned at a time.
constexpr int64_t kPairs = 128;

template <class V, size_t... Index>
ANYDEVICE_INLINE V swap_neighbours(V v, std::index_sequence<Index...> /*lanes*/) {
  return shuffle<(Index ^ 1)...>(v, v);
}

// For some pairs of one position. Each feature becomes itself times a cosine, plus its partner
// times a sine, which is negated for the first of a pair.
template <class C>
class Rotation {
 public:
  Rotation(int64_t position, const float* frequencies, int64_t pairs, bool interleaved)
      : pairs_(pairs), interleaved_(interleaved) {
    // A float32 angle would be off by a few thousandths at position 100,000.
    for_each_vector<double>(pairs, [&](int64_t i, auto width) {
      const auto angle = load_as<double>(frequencies + i, width) * static_cast<double>(position);
      const Vec<double> sine = sine_or_cosine<false>(angle);
      const Vec<double> cosine = sine_or_cosine<true>(angle);
      for (int64_t lane = 0; lane < kLanes<double>; ++lane) {
        const int64_t first = interleaved ? 2 * (i + lane) : i + lane;
        const int64_t second = first + (interleaved ? 1 : kPairs);
        cosines_[first] = cosines_[second] = static_cast<C>(cosine[lane]);
        sines_[second] = static_cast<C>(sine[lane]);
        sines_[first] = -sines_[second];
      }
    });
  }

  // The features are contiguous, and a first half is `to_partner` before its second.
  template <class T>
  void apply(T* out, const T* x, int64_t to_partner) const {
    const auto turn = [&](Vec<C> feature, Vec<C> partner, int64_t at, auto width) {
      return mul_add(feature, load(cosines_ + at, width), partner * load(sines_ + at, width));
    };
    for_each_vector<C>(interleaved_ ? 2 * pairs_ : pairs_, [&](int64_t i, auto width) {
      const Vec<C> first = load(x + i, width);
      if (interleaved_) {
        const Vec<C> partner = swap_neighbours(first, std::make_index_sequence<kLanes<C>>{});
        return store(out + i, turn(first, partner, i, width), width);
      }
      const Vec<C> second = load(x + to_partner + i, width);
      store(out + i, turn(first, second, i, width), width);
      store(out + to_partner + i, turn(second, first, kPairs + i, width), width);
    });
  }

 private:
  int64_t pairs_;
  bool interleaved_;
  C cosines_[2 * kPairs];
  C sines_[2 * kPairs];
};

template <class T>
void run_rope(const RopeCall& call) {
  using C = Compute<T>;
  const RopeLoops loops = loops_of(call);
  const TensorView& out = call.out;
  const TensorView& x = call.x;
  const bool interleaved = call.interleaved;
  const auto turn_heads = [&](const Loop::Offsets& at, int64_t pairs) {
    const Rotation<C> rotation(read<int64_t>(call.positions.data<int64_t>() + at.of[2]),
                               call.frequencies.data<float>() + at.of[3], pairs, interleaved);
    for (int64_t head = 0; head < loops.heads.size; ++head) {
      T* to = out.data<T>() + at.of[0] + head * loops.heads.stride[0];
      T* from = x.data<T>() + at.of[1] + head * loops.heads.stride[1];
      if (out.stride(-1) == 1 && x.stride(-1) == 1) {
        rotation.apply(to, from, loops.pairs.size);
        continue;
      }
      C dense[2 * kPairs];
      const int64_t rows = interleaved ? 1 : 2;
      const int64_t columns = 2 * pairs / rows;
      widen_rows(dense, kPairs, {from, {loops.partner.stride[1], x.stride(-1)}, x.dtype()}, rows,
                 columns);
      rotation.apply(dense, dense, kPairs);
      narrow_rows({to, {loops.partner.stride[0], out.stride(-1)}, x.dtype()}, dense, kPairs, rows,
                  columns);
    }
  };
  const int64_t grain = kGrain / 2 / loops.pairs.size / (loops.heads.size + 8);
  call.context.parallel_for(loops.positions.count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      for (int64_t first = 0; first < loops.pairs.size; first += kPairs) {
        Loop::Offsets at = loops.positions.at(position);
        for (int operand = 0; operand < Loop::kOperands; ++operand) {
          at.of[operand] += first * loops.pairs.stride[operand];
        }
        turn_heads(at, lesser(kPairs, loops.pairs.size - first));
      }
    }
  });
}

}  // namespace

void compute(const RopeCall& call) {
  with_float(call.out.dtype(), [&](auto tag) { run_rope<typename decltype(tag)::type>(call); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
