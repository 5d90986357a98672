// All that differs between operating systems. src/system/ is the same for Rust.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "runtime/system_math.h"

namespace anydevice::system {

// An environment variable.
std::optional<std::string> variable(const char* name);

// Has `handler` run in the child of each fork, if the system has those.
void after_fork(void (*handler)());

// Whether the CPU is an Arm64 with the dot-product instructions.
bool has_arm_dot_product();
bool has_arm_i8mm();

// Memory

inline constexpr size_t kHugePage = size_t{2} << 20;

// Whole pages straight from the system, or null.
void* map_pages(size_t bytes);
void unmap_pages(void* data, size_t bytes);
// Says that the contents of this part of a block from malloc are no longer needed.
void discard_pages(void* data, size_t bytes);
// Gives the system what malloc holds in reserve.
void trim_heap();

// Shared libraries, which are never unloaded

// Null if it cannot be loaded. `name` is a path, or a file that the system looks for.
void* open_library(const std::string& name);
// Null unless the process has loaded it already.
void* loaded_library(const std::string& name);
void* find_symbol(void* library, const char* name);
// The file that a symbol is in, or else `fallback`.
std::string file_with(void* symbol, const char* fallback);
// A handle that finds the symbols of the library `name`, on which `library` depends.
void* dependency(void* library, const std::string& name);

extern const char* const kCudaDriver;
std::string cublas_file(int major);
// Where pip puts that file, under its packages' folder.
std::string cublas_folder(int major);
// The folders of an installed CUDA toolkit's libraries, if open_library does not look there.
std::vector<std::string> toolkit_folders();

}  // namespace anydevice::system
