// Matrix products by cuBLAS and cuBLASLt.

#include <climits>
#include <memory>
#include <optional>

#include "backend/cuda/blas.h"
#include "backend/cuda/gpu.h"
#include "backend/cuda/product.h"
#include "runtime/backend.h"

namespace anydevice::cuda {
namespace {

// How cuBLAS, whose matrices are column-major, sees the transpose of one of ours.
struct Operand {
  int operation;
  int leading;
};

std::optional<Operand> describe(Strides strides, int64_t rows, int64_t columns) {
  const auto leading = [](int64_t unit, int64_t length, int64_t outer, int64_t count) {
    const int64_t stride = count == 1 ? length : outer;
    return (unit == 1 || length == 1) && stride >= length && stride <= INT_MAX
               ? static_cast<int>(stride)
               : 0;
  };
  if (const int rows_apart = leading(strides.column, columns, strides.row, rows)) {
    return Operand{kAsItIs, rows_apart};
  }
  if (const int columns_apart = leading(strides.row, rows, strides.column, columns)) {
    return Operand{kTransposed, columns_apart};
  }
  return std::nullopt;
}

int blas_type(DType dtype) {
  if (dtype == DType::Float16) return kReal16;
  if (dtype == DType::BFloat16) return kRealBrain16;
  return dtype == DType::Float32 ? kReal32 : kReal64;
}

// cuBLAS may add a product's terms one after another, with an error that grows with their number.
// So a longer inner dimension than any layer has is given to it in pieces.
constexpr int64_t kLongestWhole = 65536;
constexpr int64_t kPiece = 4096;

// False if the library has no kernel for the product.
bool succeeded(Status status) {
  if (status == kBlasNotSupported || status == kBlasNoArchitecture) return false;
  if (status == 0) return true;
  fail(status == kBlasOutOfMemory ? ErrorKind::OutOfMemory : ErrorKind::Kernel,
       "cuBLAS failed with status %d", status);
}

constexpr int64_t kWorkspaceBytes = 4 << 20;

// One product, as the libraries see it: the transpose of b times that of a.
class Product {
 public:
  Product(const MatmulCall& call, Blas& library, Operand a, Operand b)
      : call_(call),
        library_(library),
        a_(a),
        b_(b),
        type_(blas_type(call.a.dtype())),
        compute_(type_ == kReal64 ? kCompute64 : kCompute32),
        stream_(static_cast<Stream>(call.context.stream())) {}

  // Writes p.a times p.b to p.out, whose rows are contiguous.
  bool multiply(const MatmulParams& p, DType out_dtype) const {
    const int out_size = row_of(out_dtype).itemsize;
    const int in_size = call_.a.itemsize();
    // Matrices that are not evenly spaced go by a list of their addresses, which must be aligned.
    if (p.batch.depth > 1 && p.k <= kLongestWhole && p.batches <= INT_MAX && p.out_packed &&
        p.a_packed && p.b_packed) {
      return multiply_listed(p, blas_type(out_dtype), {out_size, in_size, in_size});
    }
    const Loop::Level inner = p.batch.level(0);
    void* workspace = call_.context.scratch<uint8_t>(kWorkspaceBytes);
    const std::lock_guard lock(library_.lock);
    Status status = prepare(workspace);
    const int64_t piece = p.k > kLongestWhole ? kPiece : p.k;
    const int64_t pieces = ceil_div(p.k, piece);
    for (int64_t turn = 0; status == 0 && turn < p.batch.count(1) * pieces; ++turn) {
      const int64_t step = turn % pieces * piece;
      Loop::Offsets at = p.batch.at(turn / pieces, 1);
      at.of[1] += step * p.a_strides.column;
      at.of[2] += step * p.b_strides.row;
      status = library_.calls->multiply(
          library_.handle, b_.operation, a_.operation, static_cast<int>(p.n), static_cast<int>(p.m),
          static_cast<int>(lesser(piece, p.k - step)), number(1),
          static_cast<const char*>(p.b) + at.of[2] * in_size, type_, b_.leading, inner.stride[2],
          static_cast<const char*>(p.a) + at.of[1] * in_size, type_, a_.leading, inner.stride[1],
          number(step > 0 ? 1 : 0), static_cast<char*>(p.out) + at.of[0] * out_size,
          blas_type(out_dtype), out_leading(p), inner.stride[0], static_cast<int>(inner.size),
          compute_, kDefaultAlgorithm);
    }
    return succeeded(status);
  }

  // The product of one matrix, with the bias added before the sums are rounded. All is aligned.
  bool multiply_with_bias(const MatmulParams& p) const {
    const LtFunctions& lt = *library_.lt_calls;
    Status status = 0;
    const auto made = [&](auto create, Status (*destroy)(void*), auto... arguments) {
      void* object = nullptr;
      if (status == 0) status = create(&object, arguments...);
      return std::unique_ptr<void, Status (*)(void*)>(object, destroy);
    };
    const auto set = [&](auto setter, const auto& object, int attribute, auto value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression,bugprone-multi-level-implicit-pointer-conversion)
      if (status == 0) status = setter(object.get(), attribute, &value, sizeof value);
    };
    const auto layout = [&](Operand operand, int64_t rows, int64_t columns) {
      if (operand.operation == kTransposed) std::swap(rows, columns);
      return made(lt.create_layout, lt.destroy_layout, type_, rows, columns, operand.leading);
    };
    const auto left = layout(b_, p.n, p.k);
    const auto right = layout(a_, p.k, p.m);
    const auto out = layout({kAsItIs, out_leading(p)}, p.n, p.m);
    const auto product =
        made(lt.create_product, lt.destroy_product, compute_, type_ == kReal64 ? kReal64 : kReal32);
    set(lt.set_in_product, product, kLeftOperation, b_.operation);
    set(lt.set_in_product, product, kRightOperation, a_.operation);
    set(lt.set_in_product, product, kEpilogue, kAddBias);
    set(lt.set_in_product, product, kBiasAddress, p.bias);
    const auto preference = made(lt.create_preference, lt.destroy_preference);
    set(lt.set_in_preference, preference, kMostWorkspace, uint64_t{kWorkspaceBytes});
    set(lt.set_in_preference, preference, kReductions, kInComputeType);
    for (const int operand : {kAlignmentOfA, kAlignmentOfB, kAlignmentOfC, kAlignmentOfD})
      set(lt.set_in_preference, preference, operand, gpu::kPackBytes);

    LtChoice choice{};
    int found = 0;
    if (status == 0) {
      status = lt.choose(library_.lt_handle, product.get(), left.get(), right.get(), out.get(),
                         out.get(), preference.get(), 1, &choice, &found);
    }
    if (!succeeded(status) || found == 0) return false;
    void* workspace = call_.context.scratch<uint8_t>(static_cast<int64_t>(choice.workspace_bytes));
    return succeeded(lt.multiply(
        library_.lt_handle, product.get(), number(1), p.b, left.get(), p.a, right.get(), number(0),
        p.out, out.get(), p.out, out.get(), &choice.algorithm,
        choice.workspace_bytes > 0 ? workspace : nullptr, choice.workspace_bytes, stream_));
  }

 private:
  // The handle's own workspace would be shared by all streams, and be allocated inside a captured
  // graph. Setting the stream goes back to that one, so it comes first.
  Status prepare(void* workspace) const {
    const Status status = library_.calls->set_stream(library_.handle, stream_);
    return status != 0 ? status
                       : library_.calls->set_workspace(library_.handle, workspace, kWorkspaceBytes);
  }

  static int out_leading(const MatmulParams& p) {
    return static_cast<int>(p.m == 1 ? p.n : p.out_strides.row);
  }

  // 0 or 1, in the type that sums are taken in.
  const void* number(int value) const {
    static constexpr double kDoubles[] = {0, 1};
    static constexpr float kFloats[] = {0, 1};
    if (type_ == kReal64) return &kDoubles[value];
    return &kFloats[value];
  }

  bool multiply_listed(const MatmulParams& p, int out_type, const int (&itemsizes)[3]) const {
    AddressParams list{p.batch,
                       p.batches,
                       {address(p.out), address(p.a), address(p.b)},
                       call_.context.scratch<uint64_t>(3 * p.batches)};
    for (int index = 0; index < p.batch.depth; ++index) {
      for (int i = 0; i < 3; ++i) list.batch.levels[index].stride[i] *= itemsizes[i];
    }
    launch(call_, "matmul", "batch_addresses",
           gpu::grid_for(limits_of(call_), p.batches, 1, kThreads), list);
    auto* outs = reinterpret_cast<void* const*>(list.addresses);
    void* workspace = call_.context.scratch<uint8_t>(kWorkspaceBytes);
    const std::lock_guard lock(library_.lock);
    return succeeded(prepare(workspace)) &&
           succeeded(library_.calls->multiply_listed(
               library_.handle, b_.operation, a_.operation, static_cast<int>(p.n),
               static_cast<int>(p.m), static_cast<int>(p.k), number(1), outs + 2 * p.batches, type_,
               b_.leading, outs + p.batches, type_, a_.leading, number(0), outs, out_type,
               out_leading(p), static_cast<int>(p.batches), compute_, kDefaultAlgorithm));
  }

  const MatmulCall& call_;
  Blas& library_;
  Operand a_;
  Operand b_;
  int type_;
  int compute_;
  Stream stream_;
};

}  // namespace

bool multiply_by_blas(const MatmulCall& call, const MatmulParams& p) {
  const Loop::Level inner = p.batch.level(0);
  // cuBLAS has no product of two dtypes.
  if (call.a.dtype() != call.b.dtype()) return false;
  if (p.k == 0 || greater(greater(p.m, p.n), greater(p.k, inner.size)) > INT_MAX) return false;
  const std::optional<Operand> a = describe(p.a_strides, p.m, p.k);
  const std::optional<Operand> b = describe(p.b_strides, p.k, p.n);
  if (!a || !b || inner.stride[1] < 0 || inner.stride[2] < 0) return false;
  // cuBLAS may allocate memory.
  const RelaxedCapture relaxed;
  const int index = call.context.device().index();
  Blas* found = &blas(index, false);
  if (found->calls == nullptr)
    found = &blas(index, cuda_backend().capture_of(index, call.context.stream()) == 0);
  Blas& library = *found;
  if (library.handle == nullptr) return false;
  const Product product(call, library, *a, *b);

  const TensorView& out = call.out;
  const std::optional<Operand> c = describe(p.out_strides, p.m, p.n);
  const bool fits = c && c->operation == kAsItIs && inner.stride[0] >= 0;
  const bool whole = p.k <= kLongestWhole && p.activation == Activation::Identity;
  // cuBLASLt's activations are not ours: its GELU is an approximation, and its ReLU may drop a NaN.
  if (fits && whole && p.bias != nullptr && p.batches == 1 && library.lt_handle != nullptr) {
    const bool aligned =
        p.out_packed && p.a_packed && p.b_packed &&
        is_aligned(*call.bias, {a->leading, b->leading, c->leading}, gpu::kPackBytes);
    if (aligned && product.multiply_with_bias(p)) return true;
  }

  // Halves are rounded once, after every piece, the bias and the activation.
  const bool one_step = whole && p.bias == nullptr;
  const bool in_halves = out.itemsize() == 2;
  const bool direct = fits && (one_step || !in_halves);
  const DType sum_dtype = in_halves && !direct ? DType::Float32 : out.dtype();
  const MatmulParams sums = direct ? p : into_scratch(call, p, row_of(sum_dtype).itemsize);
  if (!product.multiply(sums, sum_dtype)) return false;
  if (!direct || p.bias != nullptr || p.activation != Activation::Identity)
    finish_sums(call, out, p, sums);
  return true;
}

}  // namespace anydevice::cuda
