// Matrix products, with an optional bias and activation. Tasks are blocks of the output and share
// nothing. The order of each element's additions depends on the shapes alone, never on the split.

#include <numeric>

#include "backend/cpu/gemm.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "backend/cpu/split.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Multiply-adds that are worth a task of their own.
constexpr double kTaskWork = 1 << 17;
// The packed panels of one block take about half of a small second-level cache.
constexpr int64_t kPanelBytes = int64_t{256} << 10;
// The most steps of the inner dimension that one pass over packed panels covers.
constexpr int64_t kMaxDepth = 384;
// Sums are carried after this many passes; see ops/long_sum.h.
constexpr int64_t kPassesPerCarry = 64;

// How many bytes ahead a long row of b is fetched.
constexpr int64_t kRowAhead = 1024;

// How b is read; see gemm.h.
enum class Method : uint8_t { Panels, Columns, Rows };

template <class C>
Method method_for(const MatmulLoops& p) {
  if (p.k == 0) return Method::Panels;
  // A dot product ends with a sum across lanes, which only a long one pays for.
  const bool is_long = p.k >= 8 * kLanes<C>;
  const bool is_narrow = p.n < kLanes<C>;
  if ((p.b.row == 1 && p.m <= 3) ||
      (is_long && (p.b.row == 1 || is_narrow) && p.m <= 3 * kLanes<C>)) {
    return Method::Columns;
  }
  const bool is_small = p.m <= 32 && p.n <= 64 && p.k <= 64;
  return p.b.column == 1 && (p.m <= kStripRows || is_small) ? Method::Rows : Method::Panels;
}

// Whether the transposed product is cheaper. Only b is packed, and packing it costs most when it is
// large and has to be transposed, as a linear layer's weight does.
template <class C>
bool better_transposed(const MatmulLoops& p) {
  if (p.m <= 3) return p.n == 1 && p.m > 1;
  if (p.n <= 3) return p.a.row == 1 || p.a.column == 1;
  if (method_for<C>(p) != Method::Panels) return false;
  MatmulLoops other = p;
  other.transpose();
  // Most of a panel would be padding.
  if (4 * p.n <= 3 * kPanelColumns<C> && method_for<C>(other) != Method::Panels) return true;
  return p.b.row == 1 && p.m < p.n && p.m <= p.k / 2;
}

// Whether both sides are bfloat16s that pair up along the inner axis.
bool has_pairs(const MatmulCall& call, const MatmulLoops& p) {
  return call.a.dtype() == DType::BFloat16 && p.a.column == 1 && p.b.row == 1 && p.k % 2 == 0 &&
         p.a.row % 2 == 0 && p.b.column % 2 == 0;
}

template <class C>
class Product {
 public:
  explicit Product(const MatmulCall& call) : call_(call), loops_(loops_of(call)) {
    if (has_pairs(call, loops_)) pairs_ = bfloat16_dots();
    if (pairs_ != nullptr) {
      loops_.k /= 2;
      loops_.a.row /= 2;
      loops_.b.column /= 2;
    }
    transposed_ = better_transposed<C>(loops_);
    if (transposed_) loops_.transpose();
    method_ = method_for<C>(loops_);
    if (pairs_ != nullptr && method_ == Method::Rows) method_ = Method::Columns;
    choose_depth();
    in_place_ = call.out.dtype() == kComputed<C> && loops_.out.column == 1 && !carries();
    activation_ = activation_kernel(call.activation, kComputed<C>);
    choose_blocks();
  }

  void run() {
    if (reads_whole_rows()) sum_passes();
    const int64_t across = ceil_div(loops_.n, block_columns_);
    const int64_t down = ceil_div(loops_.m, block_rows_);
    const int64_t blocks = loops_.batch.count() * down * across;
    const auto grain = static_cast<int64_t>(kTaskWork / work(block_rows_, block_columns_)) + 1;
    const auto run_blocks = [&](int64_t begin, int64_t end, C* scratch) {
      for (int64_t block = begin; block < end; ++block) {
        // The divisions would be much of a tiny product's time.
        if (across * down == 1) {
          run_block(loops_.batch.at(block), 0, 0, scratch);
          continue;
        }
        run_block(loops_.batch.at(block / across / down), block / across % down * block_rows_,
                  block % across * block_columns_, scratch);
      }
    };
    const int64_t room = sums_size() + carried_size() + a_size() + b_size();
    parallel_with_scratch<C>(call_.context, blocks, grain, room, run_blocks);
  }

 private:
  struct Block {
    Matrix a;
    Matrix b;
    int64_t first_row;
    int64_t first_column;
    int64_t rows;
    int64_t columns;
    C* sums;
    int64_t pitch;
    // The high parts of the sums, laid out like them. Used only if carries().
    C* carried;
  };

  // In multiply-adds. Reading an element of b costs about as much as eight.
  double work(int64_t rows, int64_t columns) const {
    return static_cast<double>(rows + 8) * static_cast<double>(columns) *
           static_cast<double>(loops_.k + 1);
  }

  void choose_depth() {
    int64_t deepest = kMaxDepth;
    if (method_ == Method::Rows) deepest = 512;
    // Dot products spread their terms over a vector's lanes. Columns that several tiles of rows
    // read, or that are copied, must stay in the first-level cache.
    if (method_ == Method::Columns) deepest = loops_.m <= 3 && !copies_b() ? 512 * kLanes<C> : 1024;
    depth_ = loops_.k == 0 ? 1 : ceil_div(loops_.k, ceil_div(loops_.k, deepest));
    if (method_ != Method::Panels) depth_ = round_up(depth_, kCacheLine / sizeof(C));
    steps_per_carry_ = method_ == Method::Rows ? depth_ : kPassesPerCarry * depth_;
  }

  void choose_blocks() {
    constexpr int64_t kWidth = kPanelColumns<C>;
    const int64_t widest =
        method_ == Method::Panels ? lesser<int64_t>(512, kPanelBytes / sizeof(C) / depth_) : 4096;
    int64_t across = ceil_div(loops_.n, widest);
    int64_t down = ceil_div(loops_.m, in_place_ ? 1536 : 384);
    // Cut further, until every thread has the same number of blocks or there are plenty.
    const int64_t threads = call_.context.threads();
    const int64_t batch = loops_.batch.count();
    for (;;) {
      block_columns_ = round_up(ceil_div(loops_.n, across), kWidth);
      block_rows_ = lesser(loops_.m, round_up(ceil_div(loops_.m, down), kStripRows));
      const int64_t blocks =
          batch * ceil_div(loops_.n, block_columns_) * ceil_div(loops_.m, block_rows_);
      if (blocks % threads == 0 || blocks >= 8 * threads) return;
      if (work(block_rows_, block_columns_) < 2 * kTaskWork) return;
      // Blocks of the same columns each pack them, so rows are cut only where they are many.
      if (block_columns_ > kWidth && block_rows_ <= 4 * block_columns_) {
        ++across;
      } else if (block_rows_ > 2 * kStripRows) {
        ++down;
      } else {
        return;
      }
    }
  }

  // Whether threads share out the passes rather than the columns, so that each reads b in order.
  // The bounds keep the passes' sums small.
  bool reads_whole_rows() const {
    return method_ == Method::Rows && loops_.batch.count() == 1 && loops_.m <= 4 &&
           loops_.k >= 1024 && loops_.k <= (1 << 15) && loops_.n >= 1024 && loops_.n <= (1 << 15);
  }

  void sum_passes() {
    const int64_t passes = ceil_div(loops_.k, depth_);
    const int64_t threads = call_.context.threads();
    const int64_t across = threads / std::gcd(threads, passes);
    const int64_t width = round_up(ceil_div(loops_.n, across), kPanelColumns<C>);
    C* sums = call_.context.template scratch<C>(passes * loops_.m * loops_.n);
    const Loop::Offsets at = loops_.batch.at(0);
    const auto run_tasks = [&](int64_t begin, int64_t end, C* a_rows) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t pass = task / across;
        const int64_t column = task % across * width;
        if (column >= loops_.n) continue;
        const int64_t depth = lesser(depth_, loops_.k - pass * depth_);
        const Matrix a = input(0, at.of[1], loops_.a).from(0, pass * depth_);
        const Matrix b = input(1, at.of[2], loops_.b).from(pass * depth_, column);
        widen_rows(a_rows, a_pitch(), a, loops_.m, depth);
        C* to = sums + pass * loops_.m * loops_.n + column;
        Strip<C> strip{to,     loops_.n,     a_rows,   a_pitch(),
                       b.data, b.stride.row, loops_.m, lesser(width, loops_.n - column),
                       depth,  false};
        strip.ahead = kRowAhead;
        multiply_by_rows(strip, b.dtype);
      }
    };
    parallel_with_scratch<C>(call_.context, passes * across, 1, loops_.m * a_pitch(), run_tasks);
    sums_of_passes_ = sums;
  }

  // Does the work of `run_pass` with what `sum_passes` has found.
  void add_pass(const Block& block, int64_t step) const {
    for (int64_t row = 0; row < block.rows; ++row) {
      const int64_t line = step / depth_ * loops_.m + block.first_row + row;
      const C* from = sums_of_passes_ + line * loops_.n + block.first_column;
      C* to = block.sums + row * block.pitch;
      for_each_vector<C>(block.columns, [=](int64_t i, auto width) {
        const Vec<C> sum = load(from + i, width);
        store(to + i, step > 0 ? load(to + i, width) + sum : sum, width);
      });
    }
    end_pass(block, lesser(step + depth_, loops_.k), 0, block.rows);
  }

  bool carries() const { return loops_.k > steps_per_carry_; }
  int64_t carried_size() const { return carries() ? sums_size() : 0; }
  bool copies_b() const { return method_ == Method::Columns && loops_.b.row != 1; }
  // An odd number of cache lines, so that rows fall in different cache sets.
  int64_t a_pitch() const {
    constexpr int64_t kLine = kCacheLine / sizeof(C);
    return (ceil_div(depth_, kLine) | 1) * kLine;
  }
  int64_t strip_rows() const { return method_ == Method::Panels ? kStripRows : block_rows_; }
  int64_t sums_size() const { return in_place_ ? 0 : block_rows_ * block_columns_; }
  int64_t a_size() const { return lesser(loops_.m, strip_rows()) * a_pitch(); }
  int64_t b_size() const {
    if (method_ == Method::Panels) return depth_ * block_columns_;
    return copies_b() ? loops_.n * a_pitch() : 0;
  }

  Matrix input(int number, int64_t offset, Strides strides) const {
    Matrix matrix = Matrix::of((number == 0) == transposed_ ? call_.b : call_.a, offset, strides);
    if (pairs_ != nullptr) matrix.dtype = DType::Float32;
    return matrix;
  }

  void run_block(const Loop::Offsets& at, int64_t row, int64_t column, C* scratch) const {
    const Matrix out = Matrix::of(call_.out, at.of[0], loops_.out).from(row, column);
    const Block block{input(0, at.of[1], loops_.a).from(row, 0),
                      input(1, at.of[2], loops_.b).from(0, column),
                      row,
                      column,
                      lesser(block_rows_, loops_.m - row),
                      lesser(block_columns_, loops_.n - column),
                      in_place_ ? static_cast<C*>(out.data) : scratch,
                      in_place_ ? out.stride.row : block_columns_,
                      scratch + sums_size()};
    C* a_rows = block.carried + carried_size();
    if (carries()) std::memset(scratch, 0, (a_rows - scratch) * sizeof(C));
    // An empty inner dimension still takes one pass, which writes zeros.
    for (int64_t step = 0; step == 0 || step < loops_.k; step += depth_) {
      run_pass(block, step, a_rows, a_rows + a_size());
    }
    if (!in_place_) narrow_rows(out, block.sums, block.pitch, block.rows, block.columns);
  }

  void run_pass(const Block& block, int64_t step, C* a_rows, C* b_copy) const {
    if (sums_of_passes_ != nullptr) return add_pass(block, step);
    const int64_t depth = lesser(depth_, loops_.k - step);
    const Matrix b = block.b.from(step, 0);
    Strip<C> strip{nullptr, block.pitch, a_rows,        a_pitch(), b_copy,
                   depth,   0,           block.columns, depth,     step > 0};
    if (method_ == Method::Panels) {
      pack_panels(b_copy, b, depth, block.columns);
    } else if (copies_b()) {
      strip.b_pitch = a_pitch();
      widen_rows(b_copy, strip.b_pitch, b.transposed(), block.columns, depth);
    } else {
      strip.b = b.data;
      strip.b_pitch = method_ == Method::Rows ? b.stride.row : b.stride.column;
      // A long row goes on, and a column is followed by the next.
      strip.ahead = method_ == Method::Rows ? kRowAhead : strip.b_pitch * itemsize_of(b.dtype);
    }
    // Dot products read a by whole vectors, many times over, so they want it aligned.
    const bool reads_a_in_place = block.a.dtype == kComputed<C> && loops_.a.column == 1 &&
                                  (method_ != Method::Columns || block.columns < 32);
    for (int64_t row = 0; row < block.rows; row += strip_rows()) {
      const Matrix a = block.a.from(row, step);
      strip.rows = lesser(strip_rows(), block.rows - row);
      strip.c = block.sums + row * block.pitch;
      if (reads_a_in_place) {
        strip.a = static_cast<const C*>(a.data);
        strip.a_pitch = a.stride.row;
      } else {
        widen_rows(a_rows, strip.a_pitch, a, strip.rows, depth);
      }
      multiply(strip, copies_b() ? kComputed<C> : b.dtype);
      end_pass(block, step + depth, row, strip.rows);
    }
  }

  void multiply(const Strip<C>& strip, DType b_dtype) const {
    if constexpr (kSame<C, float>) {
      if (pairs_ != nullptr) {
        return (method_ == Method::Panels ? pairs_->multiply_strip
                                          : pairs_->multiply_by_columns)(strip);
      }
    }
    switch (method_) {
      case Method::Panels:
        return multiply_strip(strip);
      case Method::Columns:
        return multiply_by_columns(strip, b_dtype);
      case Method::Rows:
        return multiply_by_rows(strip, b_dtype);
    }
  }

  // Carries or finishes some rows' sums, which now have `steps` terms.
  void end_pass(const Block& block, int64_t steps, int64_t first, int64_t rows) const {
    const bool last = steps == loops_.k;
    if (carries() && (last || steps % steps_per_carry_ == 0)) {
      C* high = block.carried + first * block.pitch;
      C* low = block.sums + first * block.pitch;
      // At the end the whole sum must be in `low`.
      carry_all(last ? low : high, last ? high : low, rows * block.pitch);
    }
    if (last) finish_rows(block, first, rows);
  }

  // Applies the bias and the activation, while the sums are still in the cache.
  void finish_rows(const Block& block, int64_t first, int64_t rows) const {
    if (call_.bias != nullptr) {
      with_stored<C>(call_.bias->dtype(), [&](auto tag) {
        add_bias(call_.bias->data<const typename decltype(tag)::type>(), block, first, rows);
      });
    }
    if (activation_ == nullptr) return;
    const int64_t together = block.pitch == block.columns ? rows : 1;
    for (int64_t row = first; row < first + rows; row += together) {
      C* sums = block.sums + row * block.pitch;
      activation_({sums, {sums}, together * block.columns});
    }
  }

  template <class T>
  void add_bias(const T* bias, const Block& block, int64_t first, int64_t rows) const {
    for (int64_t row = first; row < first + rows; ++row) {
      C* sums = block.sums + row * block.pitch;
      const C own = transposed_ ? load_one(bias + block.first_row + row) : 0;
      const T* each = transposed_ ? nullptr : bias + block.first_column;
      for_each_vector<C>(block.columns, [=](int64_t i, auto width) {
        const Vec<C> addend = each == nullptr ? splat<Vec<C>>(own) : load(each + i, width);
        store(sums + i, load(sums + i, width) + addend, width);
      });
    }
  }

  const MatmulCall& call_;
  MatmulLoops loops_;
  // If this is set, each element of a and b in `loops_` is a pair of bfloat16s.
  const BFloat16Dots* pairs_ = nullptr;
  // If this is set, it has the sums of each pass, as (passes, m, n).
  const C* sums_of_passes_ = nullptr;
  RunKernel activation_ = nullptr;
  bool transposed_;
  Method method_;
  // Whether sums build up in the output itself, rather than in scratch memory.
  bool in_place_;
  // The steps of the inner dimension that one pass covers.
  int64_t depth_;
  int64_t steps_per_carry_;
  int64_t block_rows_;
  int64_t block_columns_;
};

}  // namespace

void compute(const MatmulCall& call) {
  if (call.out.dtype() == DType::Float64) return Product<double>(call).run();
  Product<float>(call).run();
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
