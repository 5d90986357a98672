// One fiber per CUDA thread. This file is built without sanitizers, and tells TSan that fibers are
// ordered by barriers and by nothing else, so a missing barrier is a reported race.

#include "threads.h"

#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

standin::Index threadIdx, blockIdx, blockDim, gridDim;
unsigned standin::dynamic_shared_bytes;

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

constexpr size_t kStackBytes = (128 << 10) + 64;

enum class State : uint8_t { Ready, AtWarp, AtBarrier, Done };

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
unsigned meetings = 0;
unsigned barriers = 0;
// One more than the number of the last even, and odd, barrier at which a thread passed true.
unsigned voted_at[2];
alignas(16) char mailboxes[2][kMailboxBytes];
// Addresses for TSan to order by.
char block_start, block_end, barrier_tokens[2], warp_tokens[std::size(fibers) / kWarp][2];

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
  for (;; ++meetings) {
    unsigned waiting = 0;
    for (unsigned thread = first; thread < end; ++thread) {
      if (fibers[thread].state == State::Done) continue;
      threadIdx.x = thread;
      switch_between(scheduler, fibers[thread]);
      waiting += fibers[thread].state == State::AtWarp ? 1 : 0;
    }
    if (waiting != kWarp) return waiting == 0;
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
  // The seed is fixed, so that a failure repeats.
  static std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  for (const unsigned block : order) {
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

bool barrier_or(bool vote) {
  const unsigned number = barriers;
  if (vote) voted_at[number % 2] = number + 1;
  barrier();
  return voted_at[number % 2] == number + 1;
}

void warp_barrier() {
  char& token = warp_tokens[threadIdx.x / kWarp][meetings % 2];
  release(token);
  wait_for_warp();
  acquire(token);
}

uint32_t shuffle(uint32_t word, unsigned lane) { return gather(word)[lane % kWarp]; }

void* mailbox() { return mailboxes[meetings % 2]; }

void wait_for_warp() { yield(State::AtWarp); }

}  // namespace standin
