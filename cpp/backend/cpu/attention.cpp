// Attention with an online softmax. A row is one query of one head, and the rows of heads that
// share their keys are taken together. A task takes a block of rows through the keys, a block at a
// time, and rescales what it has summed whenever a row's largest score grows.

#include "backend/cpu/elementary.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/split.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// These are fixed, because they set the order of additions.
constexpr int64_t kRowBlock = 192;
constexpr int64_t kKeyBlock = 256;
// The sums are carried after this many keys; see ops/long_sum.h.
constexpr int64_t kKeysPerCarry = 64 * kKeyBlock;
// Up to this many rows read the keys and values where they lie, since packing them would cost more.
constexpr int64_t kFewRows = 12;

// Some of the rows of one head of keys, in the order of their queries, and some of those keys.
struct Task {
  int64_t head;
  int64_t first_row;
  // These count from the first key that any query attends to.
  int64_t first_key;
  int64_t end_key;
  // Whether other tasks have the rest of the keys.
  bool is_part;
};

template <class C>
class Attention {
  using V = Vec<C>;

 public:
  // The values of scratch memory that one worker needs.
  static int64_t room(const AttentionLoops& p) {
    return (kKeyBlock + most_rows(p)) * (padded(p.key_size) + padded(p.value_size)) +
           (p.keys > kKeysPerCarry ? most_rows(p) * padded(p.value_size) : 0);
  }

  // The values that save() writes.
  static int64_t saved_size(const AttentionLoops& p) { return most_rows(p) * (p.value_size + 2); }

  Attention(const AttentionCall& call, const AttentionLoops& p, C* scratch, const Task& task)
      : call_(call),
        p_(p),
        task_(task),
        batch_(task.head / (p.heads / p.group)),
        length_(p.keys_of(batch_)),
        key_head_(task.head % (p.heads / p.group)),
        count_(lesser(kRowBlock, p.queries * p.group - task.first_row)),
        pitch_(padded(p.value_size)),
        keys_(scratch),
        values_(keys_ + kKeyBlock * padded(p.key_size)),
        queries_(values_ + kKeyBlock * pitch_),
        sums_(queries_ + most_rows(p) * padded(p.key_size)),
        carried_(p.keys > kKeysPerCarry ? sums_ + most_rows(p) * pitch_ : nullptr) {}

  void compute() {
    for (int64_t row = 0; row < lesser(p_.group, count_); ++row) {
      widen_rows(queries_ + row * p_.key_size, p_.group * p_.key_size, from_row(call_.q, p_.q, row),
                 ceil_div(count_ - row, p_.group), p_.key_size);
    }
    // The product of the weights and the values gives a masked key the weight zero, and zero times
    // an infinity or a NaN is NaN. Padding can hold those, so such a result is computed again.
    take_all_keys<false>();
    if ((p_.is_banded() || p_.has_mask) && any_sum_is_nan()) take_all_keys<true>();
  }

  void write_output() {
    for (int64_t row = 0; row < lesser(p_.group, count_); ++row) {
      narrow_rows(from_row(call_.out, p_.out, row), sums_ + row * pitch_, p_.group * pitch_,
                  ceil_div(count_ - row, p_.group), p_.value_size);
    }
  }

  // For a task that has only some of the keys: each row's largest score, total weight and result.
  void save(C* to) const {
    for (int64_t row = 0; row < count_; ++row, to += p_.value_size + 2) {
      to[0] = largest_[row];
      to[1] = static_cast<C>(totals_[row]);
      std::memcpy(to + 2, sums_ + row * pitch_, p_.value_size * sizeof(C));
    }
  }

  // In place of compute(): combines what the tasks of each part of the keys saved.
  void merge(const C* saved, int64_t parts) {
    std::memset(sums_, 0, count_ * pitch_ * sizeof(C));
    const int64_t apart = saved_size(p_);
    for (int64_t row = 0; row < count_; ++row, saved += p_.value_size + 2) {
      C largest = saved[0];
      for (int64_t part = 1; part < parts; ++part) largest = greater(largest, saved[part * apart]);
      C total = 0;
      for (const C* record = saved; record < saved + parts * apart; record += apart) {
        const V weight = exp_nonpositive(splat<V>(record[0] - largest)) * record[1];
        total += weight[0];
        for_each_vector<C>(p_.value_size, [=, sums = sums_ + row * pitch_](int64_t i, auto width) {
          store(sums + i, mul_add(weight, load(record + 2 + i, width), load(sums + i)));
        });
      }
      scale(sums_ + row * pitch_, share_of(row, largest, total));
    }
  }

 private:
  static int64_t padded(int64_t count) { return round_up(count, kPanelColumns<C>); }
  static int64_t most_rows(const AttentionLoops& p) {
    return lesser(kRowBlock, p.queries * p.group);
  }

  int64_t query_of(int64_t row) const { return (task_.first_row + row) / p_.group; }
  int64_t keys_seen_by(int64_t row) const { return p_.keys_seen_by(query_of(row), length_); }

  int64_t first_key_of(int64_t row) const { return p_.first_key_of(query_of(row), length_); }
  int64_t head_of(int64_t row) const {
    return key_head_ * p_.group + (task_.first_row + row) % p_.group;
  }

  // What a row's sums are multiplied by in the end. A sink adds to the total of the weights.
  C share_of(int64_t row, C largest, C total) const {
    if (total == 0) return 0;
    if (p_.sinks == nullptr || task_.is_part) return 1 / total;
    const C above = read<float>(p_.sinks + head_of(row)) - largest;
    const C weight = exp_nonpositive(splat<V>(above > 0 ? -above : above))[0];
    return above > 0 ? weight / (total * weight + 1) : 1 / (total + weight);
  }

  // The matrix of one row's head, from that row's query.
  Matrix from_row(const TensorView& view, const Heads& heads, int64_t row) const {
    return Matrix::of(view, heads.offset(batch_, head_of(row), query_of(row), 0), heads.strides);
  }

  Matrix from_key(const TensorView& view, const Heads& heads, int64_t key) const {
    return Matrix::of(view, heads.offset(batch_, key_head_, key, 0), heads.strides);
  }

  // Keys that are read where they lie ask for their values, and those for the next keys.
  static int64_t distance(const Matrix& from, const Matrix& to) {
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(to.data) -
                                reinterpret_cast<uintptr_t>(from.data));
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
    const int64_t origin = p_.first_key_of(0, length_);
    const int64_t first = greater(origin + task_.first_key, first_key_of(0));
    const int64_t end = lesser(origin + task_.end_key, keys_seen_by(count_ - 1));
    for (int64_t key = first; key < end; key += kKeyBlock) {
      if (const int64_t done = key - first; done > 0 && done % kKeysPerCarry == 0) {
        carry_all(carried_, sums_, count_ * pitch_);
      }
      take_keys<kSkipMasked>(key, lesser(kKeyBlock, end - key));
    }
    if (carried_ != nullptr) carry_all(sums_, carried_, count_ * pitch_);
    for (int64_t row = 0; row < count_; ++row) {
      scale_sums(row, share_of(row, largest_[row], static_cast<C>(totals_[row])));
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

  ANYDEVICE_INLINE void scale(C* sums, C factor) const {
    for (int64_t i = 0; i < pitch_; i += kLanes<C>) store(sums + i, load(sums + i) * factor);
  }

  void scale_sums(int64_t row, C factor) {
    scale(sums_ + row * pitch_, factor);
    if (carried_ != nullptr) scale(carried_ + row * pitch_, factor);
  }

  template <bool kSkipMasked>
  void take_keys(int64_t key, int64_t count) {
    const Matrix k = from_key(call_.k, p_.k, key);
    const Matrix v = from_key(call_.v, p_.v, key);
    const bool packs_keys = count_ > kFewRows || k.stride.column != 1;
    const bool packs_values = count_ > kFewRows || v.stride.column != 1 || kSkipMasked;
    if (packs_keys) pack_panels(keys_, k.transposed(), p_.key_size, count);
    if (packs_values) pack_panels(values_, v, count, p_.value_size);
    alignas(kCacheLine) C scores[kStripRows][kKeyBlock];
    alignas(kCacheLine) C bias[kKeyBlock];
    const bool shared_bias =
        !p_.is_banded() && p_.mask.strides.row == 0 && (p_.group == 1 || p_.mask.head_stride == 0);
    // Most keys need no bias, and their scores are then scaled only as they are exponentiated.
    const bool has_no_options =
        !p_.has_mask && p_.softcap == 0 && static_cast<C>(p_.scale) > 0 && !kSkipMasked;
    if (shared_bias && !has_no_options) fill_bias(bias, 0, key, count);
    for (int64_t row = 0; row < count_; row += kStripRows) {
      const int64_t rows = lesser(kStripRows, count_ - row);
      const int64_t seen = lesser(count, keys_seen_by(row + rows - 1) - key);
      if (seen <= 0 || first_key_of(row) >= key + count) continue;
      const int64_t width = padded(seen);
      const C* queries = queries_ + row * p_.key_size;
      if (packs_keys) {
        multiply_strip<C>({scores[0], kKeyBlock, queries, p_.key_size, keys_, p_.key_size, rows,
                           width, p_.key_size, false});
      } else {
        multiply_by_columns<C>({scores[0], kKeyBlock, queries, p_.key_size, k.data, k.stride.row,
                                rows, seen, p_.key_size, false, distance(k, v)},
                               k.dtype);
      }
      // Each step goes over all the rows before the next, so that their latencies overlap.
      C shifts[kStripRows];
      const bool is_plain =
          has_no_options && keys_seen_by(row) - key >= seen && first_key_of(row + rows - 1) <= key;
      const C factor = is_plain ? static_cast<C>(p_.scale) : 1;
      for (int64_t i = 0; i < rows; ++i) {
        if (is_plain) {
          shifts[i] = greater(largest_[row + i], largest_of(scores[i], seen) * factor);
          continue;
        }
        if (p_.softcap != 0) cap(scores[i], width);
        if (!shared_bias) fill_bias(bias, row + i, key, seen);
        shifts[i] = greater(largest_[row + i], add_bias(scores[i], bias, width));
      }
      if constexpr (kSkipMasked) {
        for (int64_t i = 0; i < rows; ++i)
          add_unmasked_values(scores[i], seen, count, row + i, shifts[i]);
        continue;
      }
      for (int64_t i = 0; i < rows; ++i) exponentiate(scores[i], seen, factor, row + i, shifts[i]);
      C* sums = sums_ + row * pitch_;
      if (packs_values) {
        multiply_strip<C>(
            {sums, pitch_, scores[0], kKeyBlock, values_, count, rows, pitch_, seen, true});
      } else {
        multiply_by_rows<C>({sums, pitch_, scores[0], kKeyBlock, v.data, v.stride.row, rows,
                             p_.value_size, seen, true, distance(v, k.from(count, 0))},
                            v.dtype);
      }
    }
  }

  // Adds the weighted values of the keys whose score is not -inf to one row's sums. The values were
  // packed with that depth.
  void add_unmasked_values(const C* scores, int64_t count, int64_t depth, int64_t row, C shift) {
    constexpr int64_t kWidth = kPanelColumns<C>;
    alignas(kCacheLine) C weights[kKeyBlock];
    std::memcpy(weights, scores, padded(count) * sizeof(C));
    exponentiate(weights, count, 1, row, shift);
    for (int64_t column = 0; column < pitch_; column += kLanes<C>) {
      const C* values = values_ + column / kWidth * kWidth * depth + column % kWidth;
      V sum{};
      for (int64_t key = 0; key < count; ++key) {
        if (scores[key] == -kInfinity<C>) continue;
        sum = mul_add(splat<V>(weights[key]), load(values + key * kWidth), sum);
      }
      C* to = sums_ + row * pitch_ + column;
      store(to, load(to) + sum);
    }
  }

  // What is added to one row's scores: -inf for a key that it skips, and for the padding.
  void fill_bias(C* bias, int64_t row, int64_t key, int64_t count) const {
    const int64_t seen = greater<int64_t>(0, lesser(count, keys_seen_by(row) - key));
    if (!p_.has_mask) {
      std::memset(bias, 0, seen * sizeof(C));
    } else if (const Matrix mask = from_row(*call_.mask, p_.mask, row).from(0, key);
               mask.dtype == DType::Bool) {
      const auto* flags = static_cast<const uint8_t*>(mask.data);
      const int64_t stride = mask.stride.column;
      if (stride == 1) {
        for (int64_t i = 0; i < seen; ++i) bias[i] = flags[i] != 0 ? 0 : -kInfinity<C>;
      } else {
        for (int64_t i = 0; i < seen; ++i) bias[i] = flags[i * stride] != 0 ? 0 : -kInfinity<C>;
      }
    } else {
      widen_rows(bias, 0, mask, 1, seen);
    }
    for (int64_t i = seen; i < padded(count); ++i) bias[i] = -kInfinity<C>;
    const int64_t before = lesser(seen, first_key_of(row) - key);
    for (int64_t i = 0; i < before; ++i) bias[i] = -kInfinity<C>;
  }

  // Leaves each score over the cap, which add_bias() then multiplies by.
  void cap(C* scores, int64_t width) const {
    const auto factor = static_cast<C>(p_.scale / p_.softcap);
    for (int64_t i = 0; i < width; i += kLanes<C>)
      store(scores + i, tanh(load(scores + i) * factor));
  }

  // Returns the largest result. A NaN may be missed; it reaches the output through the total.
  ANYDEVICE_INLINE C add_bias(C* scores, const C* bias, int64_t width) const {
    const V scale = splat<V>(static_cast<C>(p_.softcap != 0 ? p_.softcap : p_.scale));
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

  // As add_bias(), where that would only fill the last vector up with -inf.
  ANYDEVICE_INLINE static C largest_of(C* scores, int64_t count) {
    V largest = splat<V>(-kInfinity<C>);
    for_each_vector<C>(count, [&](int64_t i, auto width) {
      const V score = pad(load(scores + i), width, -kInfinity<C>);
      if constexpr (!kSame<decltype(width), Whole>) store(scores + i, score);
      largest = max_or_second(score, largest);
    });
    return fold(largest, [](auto a, auto b) { return max_or_second(a, b); });
  }

  ANYDEVICE_INLINE void exponentiate(C* scores, int64_t count, C scale, int64_t row, C shift) {
    V total{};
    for (int64_t i = 0; i < count; i += kLanes<C>) {
      const V weight = exp_nonpositive(load(scores + i) * scale - shift);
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

  const AttentionCall& call_;
  const AttentionLoops& p_;
  Task task_;
  int64_t batch_;
  int64_t length_;
  int64_t key_head_;
  int64_t count_;
  int64_t pitch_;
  C* keys_;
  C* values_;
  C* queries_;
  C* sums_;
  // The high parts of the sums, or null where the keys are few.
  C* carried_;
  C largest_[kRowBlock];
  Total<C> totals_[kRowBlock];
};

// The most keys that any sequence's queries attend to, and how many such sequences all of them come
// to.
struct Spans {
  int64_t longest;
  int64_t sequences;
};

Spans spans_of(const AttentionLoops& p) {
  if (p.lengths == nullptr) return {p.span_of(p.keys), p.batch};
  int64_t longest = 0;
  double total = 0;
  for (int64_t batch = 0; batch < p.batch; ++batch) {
    const int64_t span = p.span_of(p.keys_of(batch));
    longest = greater(longest, span);
    total += static_cast<double>(span);
  }
  return {longest,
          greater<int64_t>(
              1, static_cast<int64_t>(total / static_cast<double>(greater<int64_t>(1, longest))))};
}

// Few rows would leave threads idle, so their keys are divided into parts of this length. It must
// not depend on the number of threads.
int64_t part_length(const AttentionLoops& p, Spans spans) {
  constexpr int64_t kWantedTasks = 24;
  if (p.queries * p.group > kFewRows) return greater<int64_t>(1, spans.longest);
  const int64_t parts = ceil_div(kWantedTasks, spans.sequences * p.heads / p.group);
  // Long texts have work for many more threads, which a part of 512 keys is worth merging for.
  const int64_t longest_part = greater<int64_t>(512, ceil_div(spans.longest, 8 * parts));
  return round_up(greater<int64_t>(128, lesser(longest_part, ceil_div(spans.longest, parts))), 16);
}

template <class C>
void run_attention(const AttentionCall& call) {
  const AttentionLoops p = loops_of(call);
  const Spans spans = spans_of(p);
  // Broadcast views can have any size, and the scratch memory's must not overflow.
  if (greater(p.key_size, p.value_size) > int64_t{1} << 40) {
    fail(ErrorKind::OutOfMemory, "out of memory on cpu: a head is too large");
  }
  const int64_t heads = p.batch * p.heads / p.group;
  const int64_t blocks = ceil_div(p.queries * p.group, kRowBlock);
  const int64_t length = part_length(p, spans);
  const int64_t parts = greater<int64_t>(1, ceil_div(spans.longest, length));
  const double work = static_cast<double>(lesser(p.queries * p.group, kRowBlock) + 4) *
                      static_cast<double>(lesser(spans.longest, length) + 1) *
                      static_cast<double>(p.key_size + p.value_size + 64);
  const auto grain = static_cast<int64_t>((1 << 17) / work) + 1;
  const int64_t room = Attention<C>::room(p);
  const int64_t saved_size = Attention<C>::saved_size(p);
  C* saved = parts > 1 ? call.context.scratch<C>(heads * parts * saved_size) : nullptr;
  const auto run = [&](int64_t begin, int64_t end, C* scratch) {
    for (int64_t next = begin; next < end; ++next) {
      const int64_t key = next % parts * length;
      Attention<C> task(
          call, p, scratch,
          {next / parts / blocks, next % blocks * kRowBlock, key, key + length, parts > 1});
      task.compute();
      parts > 1 ? task.save(saved + next * saved_size) : task.write_output();
    }
  };
  parallel_with_scratch<C>(call.context, heads * blocks * parts, grain, room, run);
  if (parts == 1) return;
  const auto merge = [&](int64_t begin, int64_t end, C* scratch) {
    for (int64_t head = begin; head < end; ++head) {
      Attention<C> whole(call, p, scratch, {head, 0, 0, p.keys, false});
      whole.merge(saved + head * parts * saved_size, parts);
      whole.write_output();
    }
  };
  parallel_with_scratch<C>(call.context, heads, ceil_div(kGrain / 4, parts * saved_size), room,
                           merge);
}

}  // namespace

void compute(const AttentionCall& call) {
  if (call.out.dtype() == DType::Float64) return run_attention<double>(call);
  run_attention<float>(call);
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
