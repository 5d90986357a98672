// Attention with an online softmax. A task takes a block of one head's queries through the keys, a
// block at a time, and rescales what it has summed whenever a row's largest score grows.

#include "cpu/elementary.h"
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/split.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// These are fixed, because they set the order of additions.
constexpr int64_t kQueryBlock = 192;
constexpr int64_t kKeyBlock = 256;
// The sums are carried after this many keys; see common/long_sum.h.
constexpr int64_t kKeysPerCarry = 64 * kKeyBlock;

template <class T>
class Attention {
  using C = Compute<T>;
  using V = Vec<C>;

 public:
  // The values of scratch memory that one worker needs.
  static int64_t room(const AttentionPlan& p) {
    return (kKeyBlock + kQueryBlock) * (padded(p.key_size) + padded(p.value_size)) +
           (p.keys > kKeysPerCarry ? kQueryBlock * padded(p.value_size) : 0);
  }

  Attention(const Call& call, const AttentionPlan& p, C* scratch, int64_t head, int64_t first_query)
      : call_(call),
        p_(p),
        batch_(head / p.heads),
        head_(head % p.heads),
        first_(first_query),
        count_(lesser(kQueryBlock, p.queries - first_query)),
        pitch_(padded(p.value_size)),
        keys_(scratch),
        values_(keys_ + kKeyBlock * padded(p.key_size)),
        queries_(values_ + kKeyBlock * pitch_),
        sums_(queries_ + kQueryBlock * padded(p.key_size)),
        carried_(p.keys > kKeysPerCarry ? sums_ + kQueryBlock * pitch_ : nullptr) {}

  void run() {
    widen_rows(queries_, p_.key_size, matrix(call_.inputs[0], p_.q, head_, first_), count_,
               p_.key_size);
    // The product of the weights and the values gives a masked key the weight zero, and zero times
    // an infinity or a NaN is NaN. Padding can hold those, so such a result is computed again.
    take_all_keys<false>();
    if ((p_.causal || p_.has_mask) && any_sum_is_nan()) take_all_keys<true>();
    narrow_rows(matrix(call_.outputs[0], p_.out, head_, first_), sums_, pitch_, count_,
                p_.value_size);
  }

 private:
  static int64_t padded(int64_t count) { return round_up(count, kPanelColumns<C>); }

  template <class Element = T>
  Matrix<Element> matrix(const TensorView& view, const Heads& heads, int64_t head,
                         int64_t row) const {
    return {view.data<Element>() + heads.offset(batch_, head, row, 0), heads.strides};
  }

  // Leaves the result in the sums.
  template <bool kSkipMasked>
  void take_all_keys() {
    std::memset(sums_, 0, count_ * pitch_ * sizeof(C));
    if (carried_ != nullptr) std::memset(carried_, 0, count_ * pitch_ * sizeof(C));
    for (int64_t row = 0; row < count_; ++row) {
      // Finite, so that a row with nothing to attend to yet subtracts no infinity from itself.
      largest_[row] = std::numeric_limits<C>::lowest();
      totals_[row] = Total<C>{0};
    }
    const int64_t end = p_.keys_seen_by(first_ + count_ - 1);
    for (int64_t key = 0; key < end; key += kKeyBlock) {
      if (key > 0 && key % kKeysPerCarry == 0) carry_all(carried_, sums_, count_ * pitch_);
      take_keys<kSkipMasked>(key, lesser(kKeyBlock, end - key));
    }
    if (carried_ != nullptr) carry_all(sums_, carried_, count_ * pitch_);
    for (int64_t row = 0; row < count_; ++row) {
      scale_sums(row, totals_[row] == 0 ? 0 : 1 / static_cast<C>(totals_[row]));
    }
  }

  bool any_sum_is_nan() const {
    Signed<V> found{};
    for (int64_t i = 0; i < count_ * pitch_; i += kLanes<C>) {
      const V sum = load(sums_ + i);
      found |= sum != sum;
    }
    return any(found);
  }

  void scale_sums(int64_t row, C factor) {
    const auto scale = [=](C* sums) {
      for (int64_t i = 0; i < pitch_; i += kLanes<C>) store(sums + i, load(sums + i) * factor);
    };
    scale(sums_ + row * pitch_);
    if (carried_ != nullptr) scale(carried_ + row * pitch_);
  }

  template <bool kSkipMasked>
  void take_keys(int64_t key, int64_t count) {
    const Matrix<T> k = matrix(call_.inputs[1], p_.k, head_ / p_.group, key);
    pack_panels<T>(keys_, {k.data, {k.stride.column, k.stride.row}}, p_.key_size, count);
    pack_panels<T>(values_, matrix(call_.inputs[2], p_.v, head_ / p_.group, key), count,
                   p_.value_size);
    alignas(kCacheLine) C scores[kStripRows][kKeyBlock];
    alignas(kCacheLine) C bias[kKeyBlock];
    const bool shared_bias = p_.mask.strides.row == 0 && !p_.causal;
    if (shared_bias) fill_bias(bias, 0, key, count);
    for (int64_t row = 0; row < count_; row += kStripRows) {
      const int64_t rows = lesser(kStripRows, count_ - row);
      if (p_.keys_seen_by(first_ + row + rows - 1) <= key) continue;
      const int64_t width = padded(count);
      multiply_strip<C>({scores[0], kKeyBlock, queries_ + row * p_.key_size, p_.key_size, keys_,
                         rows, width, p_.key_size, false});
      // Each step goes over all the rows before the next, so that their latencies overlap.
      C shifts[kStripRows];
      for (int64_t i = 0; i < rows; ++i) {
        if (!shared_bias) fill_bias(bias, first_ + row + i, key, count);
        shifts[i] = greater(largest_[row + i], add_bias(scores[i], bias, width));
      }
      if constexpr (kSkipMasked) {
        for (int64_t i = 0; i < rows; ++i)
          add_unmasked_values(scores[i], count, row + i, shifts[i]);
      } else {
        for (int64_t i = 0; i < rows; ++i) exponentiate(scores[i], width, row + i, shifts[i]);
        multiply_strip<C>({sums_ + row * pitch_, pitch_, scores[0], kKeyBlock, values_, rows,
                           pitch_, count, true});
      }
    }
  }

  // Adds the weighted values of the keys whose score is not -inf to one row's sums.
  void add_unmasked_values(const C* scores, int64_t count, int64_t row, C shift) {
    constexpr int64_t kWidth = kPanelColumns<C>;
    alignas(kCacheLine) C weights[kKeyBlock];
    std::memcpy(weights, scores, padded(count) * sizeof(C));
    exponentiate(weights, padded(count), row, shift);
    for (int64_t column = 0; column < pitch_; column += kLanes<C>) {
      const C* values = values_ + column / kWidth * kWidth * count + column % kWidth;
      V sum{};
      for (int64_t key = 0; key < count; ++key) {
        if (scores[key] == -kInfinity<C>) continue;
        sum = mul_add(splat<V>(weights[key]), load(values + key * kWidth), sum);
      }
      C* to = sums_ + row * pitch_ + column;
      store(to, load(to) + sum);
    }
  }

  // What is added to one query's scores: -inf for a key that it skips, and for the padding.
  void fill_bias(C* bias, int64_t query, int64_t key, int64_t count) const {
    const int64_t seen = greater<int64_t>(0, lesser(count, p_.keys_seen_by(query) - key));
    if (!p_.has_mask) {
      std::memset(bias, 0, seen * sizeof(C));
    } else if (p_.mask_dtype == DType::Bool) {
      const auto* flags = matrix<uint8_t>(call_.inputs[3], p_.mask, head_, query).at(0, key);
      const int64_t stride = p_.mask.strides.column;
      if (stride == 1) {
        for (int64_t i = 0; i < seen; ++i) bias[i] = flags[i] != 0 ? 0 : -kInfinity<C>;
      } else {
        for (int64_t i = 0; i < seen; ++i) bias[i] = flags[i * stride] != 0 ? 0 : -kInfinity<C>;
      }
    } else if (p_.mask_dtype == DType::Float32 && kIsHalf<T>) {
      widen_rows(bias, 0, matrix<C>(call_.inputs[3], p_.mask, head_, query).from(0, key), 1, seen);
    } else {
      widen_rows(bias, 0, matrix(call_.inputs[3], p_.mask, head_, query).from(0, key), 1, seen);
    }
    for (int64_t i = seen; i < padded(count); ++i) bias[i] = -kInfinity<C>;
  }

  // Returns the largest result. A NaN may be missed; it reaches the output through the total.
  ANYDEVICE_INLINE C add_bias(C* scores, const C* bias, int64_t width) const {
    const V scale = splat<V>(static_cast<C>(p_.scale));
    V largest = splat<V>(-kInfinity<C>);
    for (int64_t i = 0; i < width; i += kLanes<C>) {
      const V addend = load(bias + i);
      // A skipped key stays skipped even if its score is not finite.
      const V score = addend == -kInfinity<C> ? addend : mul_add(load(scores + i), scale, addend);
      store(scores + i, score);
      largest = max_or_second(score, largest);
    }
    return fold(largest, [](auto a, auto b) { return max_or_second(a, b); });
  }

  ANYDEVICE_INLINE void exponentiate(C* scores, int64_t width, int64_t row, C shift) {
    V total{};
    for (int64_t i = 0; i < width; i += kLanes<C>) {
      const V weight = exp_nonpositive(load(scores + i) - shift);
      store(scores + i, weight);
      total += weight;
    }
    if (shift != largest_[row] && totals_[row] != 0) {
      const C factor = exp_nonpositive(splat<V>(largest_[row] - shift))[0];
      scale_sums(row, factor);
      totals_[row] = Total<C>{totals_[row] * factor};
    }
    largest_[row] = shift;
    totals_[row] += fold_sum(total);
  }

  const Call& call_;
  const AttentionPlan& p_;
  int64_t batch_;
  int64_t head_;
  int64_t first_;
  int64_t count_;
  int64_t pitch_;
  C* keys_;
  C* values_;
  C* queries_;
  C* sums_;
  // The high parts of the sums, or null where the keys are few.
  C* carried_;
  C largest_[kQueryBlock];
  Total<C> totals_[kQueryBlock];
};

template <class T>
void run_attention(const Call& call) {
  const AttentionPlan p = plan_attention(call);
  // Broadcast views can have any size, and the scratch memory's must not overflow.
  if (greater(p.key_size, p.value_size) > int64_t{1} << 40) {
    fail(ErrorKind::OutOfMemory, "out of memory on cpu: a head is too large");
  }
  const int64_t per_head = ceil_div(p.queries, kQueryBlock);
  const int64_t blocks = p.batch * p.heads * per_head;
  const double work = static_cast<double>(lesser(p.queries, kQueryBlock) + 8) *
                      static_cast<double>(p.keys + 1) *
                      static_cast<double>(p.key_size + p.value_size + 64);
  const auto grain = static_cast<int64_t>((1 << 17) / work) + 1;
  const auto run = [&](int64_t begin, int64_t end, Compute<T>* scratch) {
    for (int64_t block = begin; block < end; ++block) {
      Attention<T>(call, p, scratch, block / per_head, block % per_head * kQueryBlock).run();
    }
  };
  parallel_with_scratch<Compute<T>>(call.context, blocks, grain, Attention<T>::room(p), run);
}

}  // namespace

void attention(const Call& call) {
  with_float(call.outputs[0].dtype(),
             [&](auto tag) { run_attention<typename decltype(tag)::type>(call); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
