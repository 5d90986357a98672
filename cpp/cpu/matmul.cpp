// Matrix products, with an optional bias and activation. Tasks are blocks of the output and share
// nothing. The order of each element's additions depends on the shapes alone, never on the split.

#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/map.h"
#include "cpu/split.h"

namespace anydevice::cpu::ANYDEVICE_ISA {
namespace {

// Multiply-adds that are worth a task of their own.
constexpr double kTaskWork = 1 << 17;
// The packed panels of one block take about half of a small second-level cache.
constexpr int64_t kPanelBytes = int64_t{256} << 10;
// The packed path carries its sums after this many passes; see common/long_sum.h.
constexpr int64_t kPassesPerCarry = 64;
// The path for few rows carries before any one sum has taken more terms than this.
constexpr int64_t kTermsPerCarry = 512;

// Whether the transposed product is cheaper. Only b is packed, and packing it costs most when it is
// large and has to be transposed, as a linear layer's weight does.
bool better_transposed(const MatmulPlan& plan) {
  if (plan.m <= kFewRows) return plan.n == 1 && plan.m > 1;
  if (plan.n <= kFewRows) return plan.a.row == 1 || plan.a.column == 1;
  return plan.b.row == 1 && plan.m < plan.n && plan.m <= plan.k / 2;
}

// Null for none.
RunKernel activation_kernel(Activation activation, DType dtype) {
  switch (activation) {
    case Activation::Identity:
      return nullptr;
    case Activation::Relu:
      return unary_kernel(Op::Relu, dtype);
    case Activation::Gelu:
      return unary_kernel(Op::Gelu, dtype);
    case Activation::Silu:
      return unary_kernel(Op::Silu, dtype);
  }
  fail_no_kernel(Op::Matmul);
}

template <class T>
class Product {
  using C = Compute<T>;

 public:
  explicit Product(const Call& call) : call_(call), plan_(plan_matmul(call)) {
    transposed_ = better_transposed(plan_);
    if (transposed_) plan_.transpose();
    few_rows_ = plan_.m <= kFewRows && (plan_.b.row == 1 || plan_.b.column == 1) && plan_.k > 0;
    // Dot products spread their terms over a vector's lanes.
    const int64_t deepest =
        few_rows_ ? kTermsPerCarry * (plan_.b.row == 1 ? kLanes<C> : 1) : kMaxDepth;
    depth_ = plan_.k == 0 ? 1 : ceil_div(plan_.k, ceil_div(plan_.k, deepest));
    if (few_rows_) depth_ = round_up(depth_, kCacheLine / sizeof(C));
    steps_per_carry_ = few_rows_ ? depth_ : kPassesPerCarry * depth_;
    in_place_ = !kIsHalf<T> && plan_.out.column == 1 && !few_rows_ && !carries();
    activation_ = activation_kernel(call.options.activation,
                                    kSame<C, float> ? DType::Float32 : DType::Float64);
    choose_blocks();
  }

  void run() const {
    const int64_t across = ceil_div(plan_.n, block_columns_);
    const int64_t down = ceil_div(plan_.m, block_rows_);
    const int64_t blocks = plan_.batch.count() * down * across;
    const auto grain = static_cast<int64_t>(kTaskWork / work(block_rows_, block_columns_)) + 1;
    const auto run_blocks = [&](int64_t begin, int64_t end, C* scratch) {
      for (int64_t block = begin; block < end; ++block) {
        run_block(plan_.batch.at(block / across / down), block / across % down * block_rows_,
                  block % across * block_columns_, scratch);
      }
    };
    const int64_t room = sums_size() + carried_size() + a_size() + panels_size();
    parallel_with_scratch<C>(call_.context, blocks, grain, room, run_blocks);
  }

 private:
  struct Block {
    Matrix<T> a;
    Matrix<T> b;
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
           static_cast<double>(plan_.k + 1);
  }

  void choose_blocks() {
    constexpr int64_t kWidth = kPanelColumns<C>;
    const int64_t widest =
        few_rows_ ? 4096 : lesser<int64_t>(512, kPanelBytes / sizeof(C) / depth_);
    int64_t across = ceil_div(plan_.n, widest);
    int64_t down = ceil_div(plan_.m, in_place_ ? 1536 : 384);
    // Cut further, until every thread has the same number of blocks or there are plenty.
    const int64_t threads = call_.context.threads();
    const int64_t batch = plan_.batch.count();
    for (;;) {
      block_columns_ = round_up(ceil_div(plan_.n, across), kWidth);
      block_rows_ = lesser(plan_.m, round_up(ceil_div(plan_.m, down), kStripRows));
      const int64_t blocks =
          batch * ceil_div(plan_.n, block_columns_) * ceil_div(plan_.m, block_rows_);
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

  bool carries() const { return plan_.k > steps_per_carry_; }
  int64_t carried_size() const { return carries() ? sums_size() : 0; }
  int64_t a_pitch() const { return round_up(depth_, kCacheLine / sizeof(C)); }
  int64_t sums_size() const { return in_place_ ? 0 : block_rows_ * block_columns_; }
  int64_t a_size() const { return lesser(plan_.m, kStripRows) * a_pitch(); }
  int64_t panels_size() const { return few_rows_ ? 0 : depth_ * block_columns_; }

  void run_block(const Loop::Offsets& at, int64_t row, int64_t column, C* scratch) const {
    const auto matrix = [&](const TensorView& view, int operand, Strides strides) {
      return Matrix<T>{view.data<T>() + at.of[operand], strides};
    };
    const Matrix<T> out = matrix(call_.outputs[0], 0, plan_.out).from(row, column);
    const Block block{matrix(call_.inputs[transposed_ ? 1 : 0], 1, plan_.a).from(row, 0),
                      matrix(call_.inputs[transposed_ ? 0 : 1], 2, plan_.b).from(0, column),
                      row,
                      column,
                      lesser(block_rows_, plan_.m - row),
                      lesser(block_columns_, plan_.n - column),
                      in_place_ ? reinterpret_cast<C*>(out.data) : scratch,
                      in_place_ ? out.stride.row : block_columns_,
                      scratch + sums_size()};
    C* a_rows = block.carried + carried_size();
    if (few_rows_ || carries()) std::memset(scratch, 0, (a_rows - scratch) * sizeof(C));
    if (few_rows_) {
      multiply_unpacked(block, a_rows);
    } else {
      multiply_packed(block, a_rows, a_rows + a_size());
    }
    if (!in_place_) narrow_rows(out, block.sums, block.pitch, block.rows, block.columns);
  }

  void multiply_unpacked(const Block& block, C* a_rows) const {
    for (int64_t step = 0; step < plan_.k; step += depth_) {
      const int64_t depth = lesser(depth_, plan_.k - step);
      if (depth < a_pitch()) std::memset(a_rows, 0, a_size() * sizeof(C));
      widen_rows(a_rows, a_pitch(), block.a.from(0, step), block.rows, depth);
      multiply_few_rows(block.sums, block.pitch, a_rows, a_pitch(), block.b.from(step, 0),
                        block.rows, block.columns, depth);
      end_pass(block, step + depth, 0, block.rows);
    }
  }

  void multiply_packed(const Block& block, C* a_rows, C* panels) const {
    const bool read_in_place = !kIsHalf<T> && plan_.a.column == 1;
    // An empty inner dimension still takes one pass, which writes zeros.
    for (int64_t step = 0; step == 0 || step < plan_.k; step += depth_) {
      const int64_t depth = lesser(depth_, plan_.k - step);
      pack_panels(panels, block.b.from(step, 0), depth, block.columns);
      for (int64_t row = 0; row < block.rows; row += kStripRows) {
        const int64_t rows = lesser(kStripRows, block.rows - row);
        const Matrix<T> a = block.a.from(row, step);
        if (!read_in_place) widen_rows(a_rows, a_pitch(), a, rows, depth);
        multiply_strip<C>({block.sums + row * block.pitch, block.pitch,
                           read_in_place ? reinterpret_cast<const C*>(a.data) : a_rows,
                           read_in_place ? a.stride.row : a_pitch(), panels, rows, block.columns,
                           depth, step > 0});
        end_pass(block, step + depth, row, rows);
      }
    }
  }

  // Carries or finishes some rows' sums, which now have `steps` terms.
  void end_pass(const Block& block, int64_t steps, int64_t first, int64_t rows) const {
    const bool last = steps == plan_.k;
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
    const T* bias = call_.input_count > 2 ? call_.inputs[2].data<T>() : nullptr;
    if (bias != nullptr) {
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
    if (activation_ == nullptr) return;
    const int64_t together = block.pitch == block.columns ? rows : 1;
    for (int64_t row = first; row < first + rows; row += together) {
      C* sums = block.sums + row * block.pitch;
      activation_({sums, {sums}, together * block.columns});
    }
  }

  const Call& call_;
  MatmulPlan plan_;
  RunKernel activation_ = nullptr;
  bool transposed_;
  bool few_rows_;
  // Whether sums build up in the output itself, rather than in scratch memory.
  bool in_place_;
  // The steps of the inner dimension that one pass covers.
  int64_t depth_;
  int64_t steps_per_carry_;
  int64_t block_rows_;
  int64_t block_columns_;
};

}  // namespace

void matmul(const Call& call) {
  with_float(call.outputs[0].dtype(),
             [&](auto tag) { Product<typename decltype(tag)::type>(call).run(); });
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
