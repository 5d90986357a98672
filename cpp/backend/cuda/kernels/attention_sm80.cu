// Attention of halves on tensor cores, with an online softmax. Each warp keeps 16 query rows and
// their results in registers. The next keys are on their way while the values are multiplied, and
// the values while the keys are.
//
// The weights are rounded to the half type. A masked value is multiplied by zero, so if it is not
// finite it spoils the result; attention.cu repairs that afterwards.

#include "backend/cuda/kernels/attention.cuh"
#include "backend/cuda/kernels/tile.cuh"

namespace anydevice::cuda {

static_assert(kTensorQueries == kTensorThreads / kWarp * kFragment);

// Of the results in a Sums, each lane has two rows, which it shares with three other lanes.
inline constexpr int kLanesOfRow = 4;
ANYDEVICE_INLINE constexpr int own_row_of(int i) { return i % 4 / 2; }

// A lane's two rows. kKeys keys are taken at a time, and kColumns columns of the values.
template <class T, int kKeys, int kColumns>
class Rows {
 public:
  using Scores = Sums[kKeys / kFragment];
  Sums sums[kColumns / kFragment] = {};

  ANYDEVICE_INLINE explicit Rows(const Share& share) : share_(share), p_(share.p) {
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const QueryRow row = share.row(number_of(own));
      begin_[own] = share.begin_for(row);
      end_[own] = share.end_for(row);
      mask_start_[own] = row.offset_in(p_.mask);
      largest_[own] = -infinity<float>();
    }
  }

  // Turns the products with the keys from `first_key` into scores.
  ANYDEVICE_INLINE void score(Scores& scores, int64_t first_key) const {
    if (p_.softcap != 0) {
      // This tanh is off by about 2^-22, which the rounding of the weights to a half type hides.
      const auto twice = static_cast<float>(p_.scale_over_cap) * 2.88539008F;
      visit(scores, [&](float& score, int /*own*/, int /*key*/) {
        score = 1 - 2 / (quick_exp2(score * twice) + 1);
      });
    }
    const auto scale = static_cast<float>(p_.softcap != 0 ? p_.softcap : p_.scale);
    visit(scores, [&](float& score, int /*own*/, int /*key*/) { score *= scale; });
    if (p_.has_mask) {
      const int last = static_cast<int>(lesser<int64_t>(kKeys, p_.keys - first_key)) - 1;
      with_mask<T>(p_, [&](auto bias_at) {
        visit(scores, [&](float& score, int own, int key) {
          const int64_t column = first_key + lesser(key, last);
          score = biased(score, bias_at(mask_start_[own] + column * p_.mask.strides.column));
        });
      });
    }
    // The keys of the first of the two rows begin and end no later than the second's.
    if (first_key >= begin_[1] && first_key + kKeys <= end_[0]) return;
    visit(scores, [&](float& score, int own, int key) {
      const auto here = [&](int64_t at) {
        return static_cast<int>(greater<int64_t>(0, lesser<int64_t>(kKeys, at - first_key)));
      };
      if (key < here(begin_[own]) || key >= here(end_[own])) score = -infinity<float>();
    });
  }

  // Turns scores into weights, and rescales what has been summed so far to match.
  ANYDEVICE_INLINE void weigh(Scores& scores) {
    const auto quick_exp = [](float x) { return quick_exp2(x * 1.44269504F); };
    const auto larger = [](float a, float b) { return fmaxf(a, b); };
    float top[2] = {largest_[0], largest_[1]};
    visit(scores, [&](float score, int own, int /*key*/) { top[own] = larger(top[own], score); });
    float factor[2];
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      top[own] = across_lanes(top[own], kLanesOfRow, larger);
      factor[own] = quick_exp(largest_[own] - shift_for(top[own]));
      largest_[own] = top[own];
      total_[own] *= factor[own];
    }
    visit(sums, [&](float& sum, int own, int /*column*/) { sum *= factor[own]; });
    visit(scores, [&](float& score, int own, int /*key*/) {
      score = quick_exp(score - shift_for(top[own]));
      total_[own] += score;
    });
  }

  ANYDEVICE_INLINE void write(int64_t first_column) {
    const int columns = static_cast<int>(lesser<int64_t>(kColumns, p_.value_size - first_column));
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const float total =
          across_lanes(total_[own], kLanesOfRow, [](float a, float b) { return a + b; });
      if (number_of(own) < share_.rows) write_row(own, total, first_column, columns);
    }
  }

 private:
  ANYDEVICE_INLINE static int number_of(int own) {
    return threadIdx.x / kWarp * kFragment + Sums::row(2 * own);
  }

  // Calls body(result, which of the two rows, column) for each of this lane's results.
  template <int N, class Body>
  ANYDEVICE_INLINE static void visit(Sums (&all)[N], Body body) {
#pragma unroll
    for (int i = 0; i < N * Sums::kEach; ++i) {
      const int within = i % Sums::kEach;
      body(all[i / Sums::kEach][within], own_row_of(within),
           i / Sums::kEach * kFragment + Sums::column(within));
    }
  }

  // Calls body(column, sum, next sum) for each of this lane's pairs in one row.
  template <class Body>
  ANYDEVICE_INLINE void visit_pairs(int own, Body body) {
#pragma unroll
    for (int i = 0; i < kColumns / 8; ++i) {
      const float* pair = &sums[i / 2].of[i % 2][2 * own];
      body(8 * i + Sums::column(0), pair[0], pair[1]);
    }
  }

  ANYDEVICE_INLINE void write_row(int own, float total, int64_t first_column, int columns) {
    const QueryRow row = share_.row(number_of(own));
    if (p_.parts > 1) {
      float* partial = partial_of(p_, row, share_.part);
      if (first_column + Sums::column(0) == 0) {
        partial[0] = largest_[own];
        partial[1] = total;
      }
      visit_pairs(own, [&](int column, float a, float b) {
        store_pack(partial + kPartialHead + first_column + column, 1, columns - column, false,
                   Pack<float, 2>{{a, b}});
      });
      return;
    }
    const int64_t stride = p_.out.strides.column;
    T* out = static_cast<T*>(p_.data.out) + row.offset_in(p_.out) + first_column * stride;
    const float scale = total == 0 ? 0 : 1 / with_sink(p_, row.head, largest_[own], total);
    visit_pairs(own, [&](int column, float a, float b) {
      const uint32_t pair = narrow_pair<T>(a * scale, b * scale);
      store_pack(out + column * stride, stride, columns - column, p_.out_packed,
                 Pack<T, 2>{{static_cast<T>(pair), static_cast<T>(pair >> 16)}});
    });
  }

  const Share& share_;
  const AttentionParams& p_;
  int64_t begin_[2];
  int64_t end_[2];
  int64_t mask_start_[2];
  float largest_[2];
  // Of this lane's weights alone.
  float total_[2] = {};
};

// kSize is the key size, rounded up.
template <class T, int kSize>
ANYDEVICE_INLINE void attend(const Share& share, int64_t first_column) {
  constexpr int kKeys = tensor_keys(kSize);
  constexpr int kColumns = tensor_columns(kSize);
  union Shared {
    Tile<kTensorQueries, kSize> q;
    struct {
      Tile<kKeys, kSize> k;
      Tile<kKeys, kColumns, true> v;
    } part;
  };
  __shared__ Shared shared;
  const AttentionParams& p = share.p;
  const auto arrive = [] {
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  };
  const auto fetch = [&](auto& tile, const void* data, const Heads& from, int64_t key,
                         int64_t column, int64_t columns, bool packed) {
    const uint16_t* first =
        static_cast<const uint16_t*>(data) + from.offset(share.batch, share.key_head, key, column);
    tile.fetch([&](int row) { return first + row * from.strides.row; }, from.strides.column,
               share.end_key - key, columns - column, packed);
  };

  const auto* q = static_cast<const uint16_t*>(p.data.q);
  shared.q.fetch([&](int row) { return q + share.row(row).offset_in(p.q); }, p.q.strides.column,
                 share.rows, p.key_size, p.q_packed);
  arrive();
  const int first_row = threadIdx.x / kWarp * kFragment;
  Fragment queries[kSize / kFragment];
#pragma unroll
  for (int i = 0; i < kSize / kFragment; ++i)
    queries[i] = shared.q.template fragment<Side::Left>(first_row, i * kFragment);
  __syncthreads();

  const bool has_rows = first_row < share.rows;
  Rows<T, kKeys, kColumns> rows(share);
  if (share.first_key < share.end_key)
    fetch(shared.part.k, p.data.k, p.k, share.first_key, 0, p.key_size, p.k_packed);
#pragma unroll 1
  for (int64_t key = share.first_key; key < share.end_key; key += kKeys) {
    arrive();
    fetch(shared.part.v, p.data.v, p.v, key, first_column, p.value_size, p.v_packed);
    Sums scores[kKeys / kFragment] = {};
    if (has_rows) {
#pragma unroll
      for (int step = 0; step < kSize; step += kFragment) {
#pragma unroll
        for (int line = 0; line < kKeys; line += kFragment) {
          scores[line / kFragment].template add_product<T>(
              queries[step / kFragment], shared.part.k.template fragment<Side::Right>(line, step));
        }
      }
    }
    arrive();
    if (key + kKeys < share.end_key)
      fetch(shared.part.k, p.data.k, p.k, key + kKeys, 0, p.key_size, p.k_packed);
    if (!has_rows) continue;
    rows.score(scores, key);
    rows.weigh(scores);
#pragma unroll
    for (int step = 0; step < kKeys; step += kFragment) {
      const Fragment weights = scores[step / kFragment].template as_left<T>();
#pragma unroll
      for (int line = 0; line < kColumns; line += kFragment) {
        rows.sums[line / kFragment].template add_product<T>(
            weights, shared.part.v.template fragment<Side::Right>(line, step));
      }
    }
  }
  rows.write(first_column);
  __syncthreads();
}

template <class T, int kSize>
ANYDEVICE_INLINE void attention(const AttentionParams& p) {
  const int64_t across = ceil_div(p.value_size, tensor_columns(kSize));
  const int64_t items = Share::count(p, kTensorQueries) * across;
  for (int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    attend<T, kSize>(Share(p, item / across, kTensorQueries),
                     item % across * tensor_columns(kSize));
  }
}

#define ANYDEVICE_DEFINE(size)                                                        \
  ANYDEVICE_KERNEL(tensor_attention_##size##_f16, kTensorThreads, AttentionParams) {  \
    attention<Float16, size>(p);                                                      \
  }                                                                                   \
  ANYDEVICE_KERNEL(tensor_attention_##size##_bf16, kTensorThreads, AttentionParams) { \
    attention<BFloat16, size>(p);                                                     \
  }
ANYDEVICE_DEFINE(64)
ANYDEVICE_DEFINE(128)
ANYDEVICE_DEFINE(256)

}  // namespace anydevice::cuda
