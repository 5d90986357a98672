// Dividing a reduction into tasks. This is compiled once, rather than for each dtype, op and
// instruction set, which would double the size of their code.
#pragma once

#include "ops/loops.h"

namespace anydevice::cpu {

// The most outputs that one task computes side by side.
inline constexpr int64_t kMaxColumns = 1024;
// So many short rows are taken as one long one.
inline constexpr int64_t kJoinedRows = 32;
// The most bytes that one output's running result has.
inline constexpr size_t kMaxStateBytes = 24;

struct ReduceTasks;

// Neighbouring outputs along the innermost kept level.
struct ReduceGroup {
  int64_t out;
  int64_t in;
  int64_t count;
};

// The arithmetic of one op and dtype. A state is one output's running result.
struct ReduceKernel {
  int64_t lanes;
  int64_t state_bytes;
  bool has_integers;
  // Sets the group's states to the result of steps [begin, end) of the reduction.
  void (*take)(const ReduceTasks&, void* states, const ReduceGroup&, int64_t begin, int64_t end);
  void (*merge)(void* states, const void* later, int64_t count);
  void (*finish)(const ReduceTasks&, const void* states, const ReduceGroup&);
  // Computes lines [begin, end) of outputs from a few rows, without states. It may be null.
  void (*reduce_short)(const ReduceTasks&, int64_t begin, int64_t end);
};

struct ReduceTasks {
  // Where line number `line` of the reduction starts in x.
  int64_t offset_of(int64_t line) const;

  const ReduceCall& call;
  bool mean;
  ReduceLoops loops;
  // The innermost kept level, and the innermost reduced one.
  Loop::Level kept;
  Loop::Level run;
  // The number of steps of the reduction.
  int64_t length;
  // Whether vectors lie across outputs.
  bool across;
  // Whether a few outputs' elements take turns in memory, as an image's channels do.
  bool interleaved;
};

void run_reduction(const ReduceCall& call, bool mean, const ReduceKernel& kernel);

}  // namespace anydevice::cpu
