// Convolution and pooling; see kernels/window.wgsl.

#include "ops/window.h"
#include <cinttypes>

#include "backend/wgpu/ops.h"

namespace anydevice::wgpu {
namespace {

constexpr Shader kConvolveShader{
    "convolve", {"out", "x", "weight", "bias"}, 1, "elementary activation tiles window convolve"};
constexpr Shader kFoldPlanesShader{
    "fold_planes", {"out", "x", "weight", "bias"}, 1, "elementary activation window fold_planes"};

// The levels of window.wgsl.
enum : uint8_t { kColumns, kRows, kFilters, kGroups, kBatch, kWidth, kHeight, kChannels, kTerms };
// TILE of tiles.wgsl.
constexpr int64_t kTile = 64;
// A thread loops over a filter, and drivers end a thread that loops for long.
constexpr int64_t kMostTerms = 1 << 15;

// `Options` of window.wgsl. Each pair is along a row, and then down a column.
struct Options {
  int32_t origin[2];
  int32_t stride[2];
  int32_t dilation[2];
  uint32_t taps[2];
  uint32_t activation;
  uint32_t has_bias;
  uint32_t fold;
};

// Narrows one axis of the input to what the piece's outputs read, and describes that axis.
void fit_input(Space& piece, Options& options, int axis, const Slide& slide) {
  const Level& steps = piece.levels[kColumns + axis];
  const int64_t origin = slide.position(steps.first, 0);
  const int64_t reach = slide.position(steps.first + steps.size - 1, slide.taps - 1);
  const int64_t first = greater<int64_t>(0, lesser(origin, slide.size - 1));
  const int64_t last = greater(first, lesser(reach, slide.size - 1));
  piece = piece.narrow(kWidth + axis, first, last + 1 - first);
  options.origin[axis] = static_cast<int32_t>(origin - first);
  options.stride[axis] = static_cast<int32_t>(slide.stride);
  options.dilation[axis] = static_cast<int32_t>(slide.dilation);
  options.taps[axis] = static_cast<uint32_t>(slide.taps);
}

// Each filter reads `channels` planes.
void slide(Launcher& launcher, const Shader& shader, const Planewise& call, int64_t channels) {
  const Window& w = call.window;
  const int64_t terms = channels * w.taps();
  if (terms > kMostTerms) {
    fail(ErrorKind::InvalidArgument,
         "each result is made of %" PRId64 " values, but this device takes at most %" PRId64, terms,
         kMostTerms);
  }
  const int64_t groups = call.x.size(1) / channels;
  const int64_t filters = call.out.size(1) / groups;
  const auto operand = [&](const TensorView* view) {
    return view != nullptr ? Operand::of(*view) : Operand::unused(call.out.dtype());
  };
  Space space{operand(&call.out), operand(&call.x), operand(call.weight), operand(call.bias)};
  space.add(Level{w.x.steps, {1}});
  space.add(Level{w.y.steps, {w.x.steps}});
  space.add(Level{filters, {w.outputs(), 0, terms, 1}});
  space.add(
      Level{groups, {filters * w.outputs(), channels * w.inputs(), filters * terms, filters}});
  space.add(Level{call.x.size(0), {call.out.size(1) * w.outputs(), call.x.size(1) * w.inputs()}});
  space.add(Level{w.x.size, {0, 1}});
  space.add(Level{w.y.size, {0, w.x.size}});
  space.add(Level{channels, {0, w.inputs()}});
  space.add(Level{terms, {0, 0, 1}});

  Options options{};
  options.activation = static_cast<uint32_t>(call.activation);
  options.has_bias = call.bias != nullptr ? 1 : 0;
  options.fold = static_cast<uint32_t>(call.fold);
  const bool is_tiled = &shader == &kConvolveShader;
  const auto fitted = [&](Space piece) {
    fit_input(piece, options, 0, w.x);
    fit_input(piece, options, 1, w.y);
    return piece;
  };
  const auto work_of = [&](const Space& piece) {
    return piece.count(0, kWidth) * (kWorkPerElement + terms * (is_tiled ? 1 : 16));
  };
  const auto choose = [&](const Space& whole) {
    const Space piece = fitted(whole);
    bool small = work_of(piece) <= launcher.traits.work;
    for (int number = 0; number < piece.operand_count; ++number)
      small = small && launcher.can_have(piece, number);
    if (small) return -1;
    if (const int outer = piece.outermost_level(kGroups, kWidth); outer >= 0) return outer;
    // Only fewer filters make the weights fit, and only fewer positions the input.
    const bool cuts_filters = !launcher.can_have(piece, 2) || piece.count(0, kFilters) <= kTile;
    return piece.outermost_level(0, cuts_filters ? kGroups : kFilters);
  };
  split(space, choose, [&](const Space& whole) {
    const Space piece = fitted(whole);
    const int64_t tiles = ceil_div(piece.count(0, kFilters), kTile) *
                          ceil_div(piece.levels[kFilters].size, kTile) *
                          piece.count(kGroups, kWidth);
    launcher.run(shader, piece, options, is_tiled ? tiles : groups_for(piece.count(0, kWidth)),
                 work_of(piece));
  });
}

}  // namespace

void compute(Launcher& launcher, const ConvCall& call) {
  slide(launcher, is_planewise(call) ? kFoldPlanesShader : kConvolveShader, planewise(call),
        call.weight.size(1));
}

void compute(Launcher& launcher, const PoolCall& call) {
  slide(launcher, kFoldPlanesShader, planewise(call), 1);
}

}  // namespace anydevice::wgpu
