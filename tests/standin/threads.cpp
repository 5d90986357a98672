// One fiber per CUDA thread. This file is built without sanitizers, and tells TSan that fibers are
// ordered by barriers and by nothing else, so a missing barrier is a reported race.

#include "threads.h"

#include <sys/mman.h>

#include <algorithm>

standin::Index threadIdx, blockIdx, blockDim, gridDim;

// NOLINTBEGIN(bugprone-reserved-identifier): TSan's names, which are null without it
extern "C" {
__attribute__((weak)) void* __tsan_get_current_fiber();
__attribute__((weak)) void* __tsan_create_fiber(unsigned flags);
__attribute__((weak)) void __tsan_switch_to_fiber(void* fiber, unsigned flags);
__attribute__((weak)) void __tsan_acquire(void* address);
__attribute__((weak)) void __tsan_release(void* address);

// swapcontext makes a system call, and the op table switches hundreds of millions of times.
void standin_switch(void** save, void* resume);
}
// NOLINTEND(bugprone-reserved-identifier)

asm(R"(
  .text
  .hidden standin_switch
  .globl standin_switch
standin_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace standin {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = (128 << 10) + 64;

enum class State : uint8_t { Ready, AtShuffle, AtBarrier, Done };

struct Fiber {
  void* stack = nullptr;
  void* tsan = nullptr;
  State state = State::Done;
};

Fiber fibers[1024];
Fiber scheduler;
const Kernel* running = nullptr;
const char* running_arguments = nullptr;
// These alternate, since a thread can reach the next meeting before another has left this one.
unsigned shuffles = 0;
unsigned barriers = 0;
uint32_t words[2][kWarp];
// Addresses for TSan to order by.
char block_start, block_end, barrier_tokens[2];

void acquire(char& token) {
  if (__tsan_acquire != nullptr) __tsan_acquire(&token);
}

void release(char& token) {
  if (__tsan_release != nullptr) __tsan_release(&token);
}

void switch_between(Fiber& from, const Fiber& to) {
  constexpr unsigned kWithoutOrdering = 1;
  if (__tsan_switch_to_fiber != nullptr) __tsan_switch_to_fiber(to.tsan, kWithoutOrdering);
  standin_switch(&from.stack, to.stack);
}

void yield(State state) {
  fibers[threadIdx.x].state = state;
  switch_between(fibers[threadIdx.x], scheduler);
}

[[noreturn]] void serve() {
  for (;;) {
    acquire(block_start);
    running->run(running_arguments);
    release(block_end);
    yield(State::Done);
  }
}

void create(Fiber& fiber, unsigned number) {
  void* memory =
      mmap(nullptr, 2 * kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // Staggered, so that the stacks' tops don't share cache sets. The frame is six registers, the
  // address to return to, and the slot that keeps the stack aligned.
  auto* frame =
      reinterpret_cast<void**>(static_cast<char*>(memory) + kStackBytes + number * 64) - 8;
  frame[6] = reinterpret_cast<void*>(serve);
  fiber.stack = static_cast<void*>(frame);
  if (__tsan_create_fiber != nullptr) fiber.tsan = __tsan_create_fiber(0);
}

// Runs it until each thread is at a barrier or done.
bool run_warp(unsigned first, unsigned end) {
  for (;; ++shuffles) {
    unsigned shuffling = 0;
    for (unsigned thread = first; thread < end; ++thread) {
      if (fibers[thread].state == State::Done) continue;
      threadIdx.x = thread;
      switch_between(scheduler, fibers[thread]);
      shuffling += fibers[thread].state == State::AtShuffle ? 1 : 0;
    }
    if (shuffling != kWarp) return shuffling == 0;
  }
}

bool run_block(unsigned threads) {
  for (unsigned thread = 0; thread < threads; ++thread) {
    if (fibers[thread].stack == nullptr) create(fibers[thread], thread);
    fibers[thread].state = State::Ready;
  }
  release(block_start);
  const auto waits = [](const Fiber& fiber) { return fiber.state != State::Done; };
  for (; std::any_of(fibers, fibers + threads, waits); ++barriers) {
    for (unsigned first = 0; first < threads; first += kWarp) {
      if (!run_warp(first, std::min(threads, first + kWarp))) return false;
    }
  }
  acquire(block_end);
  return true;
}

}  // namespace

bool run_grid(const Kernel& kernel, const char* arguments, unsigned blocks, unsigned threads) {
  if (__tsan_get_current_fiber != nullptr) scheduler.tsan = __tsan_get_current_fiber();
  running = &kernel;
  running_arguments = arguments;
  gridDim = {blocks, 1, 1};
  blockDim = {threads, 1, 1};
  // Backwards, since nothing promises an order.
  for (unsigned block = blocks; block-- > 0;) {
    blockIdx.x = block;
    if (!run_block(threads)) return false;
  }
  return true;
}

void barrier() {
  char& token = barrier_tokens[barriers % 2];
  release(token);
  yield(State::AtBarrier);
  acquire(token);
}

uint32_t shuffle(uint32_t word, unsigned lane) {
  uint32_t* round = words[shuffles % 2];
  round[threadIdx.x % kWarp] = word;
  yield(State::AtShuffle);
  return round[lane % kWarp];
}

}  // namespace standin
