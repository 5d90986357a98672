// system.h for Linux and macOS.

#ifndef _WIN32

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "runtime/system.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace anydevice::system {
namespace {

// Bytes from `address` up to the next multiple of `alignment`.
size_t padding(const void* address, size_t alignment) {
  return -reinterpret_cast<uintptr_t>(address) % alignment;
}

size_t mapped_size(size_t bytes) { return bytes + -bytes % kHugePage; }

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void after_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

bool has_arm_dot_product() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool has_arm_i8mm() {
#if defined(__aarch64__) && defined(__linux__)
  // The headers of an old glibc do not name this bit.
  constexpr unsigned long kI8mm = 1UL << 13;
  return has_arm_dot_product() && (getauxval(AT_HWCAP2) & kI8mm) != 0;
#elif defined(__aarch64__) && defined(__APPLE__)
  int present = 0;
  size_t size = sizeof present;
  return sysctlbyname("hw.optional.arm.FEAT_I8MM", &present, &size, nullptr, 0) == 0 &&
         present != 0;
#else
  return false;
#endif
}

// Huge pages take a 512th of the faults, and need an aligned range.
void* map_pages(size_t bytes) {
  const size_t size = mapped_size(bytes);
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t head = padding(mapping, kHugePage);
  char* data = static_cast<char*>(mapping) + head;
  if (head != 0) munmap(mapping, head);
  munmap(data + size, kHugePage - head);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes - bytes % kHugePage, MADV_HUGEPAGE);
#endif
  return data;
}

void unmap_pages(void* data, size_t bytes) { munmap(data, mapped_size(bytes)); }

void discard_pages(void* data, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t head = padding(data, page);
  if (bytes < head + page) return;
  madvise(static_cast<char*>(data) + head, (bytes - head) / page * page, MADV_DONTNEED);
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void* open_library(const std::string& name) { return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL); }

void* loaded_library(const std::string& name) {
  return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string file_with(void* symbol, const char* fallback) {
  Dl_info place{};
  return dladdr(symbol, &place) != 0 ? place.dli_fname : fallback;
}

// dlsym also searches a library's dependencies.
void* dependency(void* library, const std::string&) { return library; }

const char* const kCudaDriver = "libcuda.so.1";

std::string cublas_file(int major) { return "libcublas.so." + std::to_string(major); }

std::string cublas_folder(int major) {
  return major == 12 ? "/nvidia/cublas/lib/" : "/nvidia/cu13/lib/";
}

std::vector<std::string> toolkit_folders() { return {}; }

double sine(double x) { return std::sin(x); }
double cosine(double x) { return std::cos(x); }
double power(double x, double y) { return std::pow(x, y); }

}  // namespace anydevice::system

#endif
