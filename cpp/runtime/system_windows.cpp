// system.h for Windows.

#ifdef _WIN32

#include <windows.h>

#include <filesystem>

#include "runtime/system.h"

namespace anydevice::system {
namespace {

// Our text is UTF-8, and the system's is UTF-16.
using Path = std::filesystem::path;

Path native(const std::string& text) { return std::filesystem::u8path(text).make_preferred(); }

// The most characters of a variable or a path.
constexpr DWORD kLongest = 32768;

// MinGW-w64's own versions lose digits on large arguments, so these come from the runtime that
// every Windows since 10 has. Rust's standard library needs that version too.
template <class Function>
Function* of_universal_runtime(const char* name) {
  return reinterpret_cast<Function*>(find_symbol(open_library("ucrtbase.dll"), name));
}

}  // namespace

// getenv would read the C runtime's own copy, which Python's os.environ does not change.
std::optional<std::string> variable(const char* name) {
  std::wstring value(kLongest, L'\0');
  value.resize(GetEnvironmentVariableW(native(name).c_str(), value.data(), kLongest));
  return value.empty() ? std::nullopt : std::optional(Path(value).u8string());
}

void after_fork(void (*)()) {}

bool has_arm_dot_product() { return false; }
bool has_arm_i8mm() { return false; }

void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* data, size_t) { VirtualFree(data, 0, MEM_RELEASE); }

// The heap gives back free pages by itself.
void discard_pages(void*, size_t) {}
void trim_heap() {}

// These flags leave out the working directory and PATH, where anyone may have put a file.
void* open_library(const std::string& name) {
  const Path path = native(name);
  const DWORD beside = path.is_absolute() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0;
  return LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside);
}

void* loaded_library(const std::string& name) {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, native(name).c_str(), &library);
  return library;
}

void* find_symbol(void* library, const char* name) {
  if (library == nullptr) return nullptr;
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

// There is one place for the driver, so its name is enough.
std::string file_with(void*, const char* fallback) { return fallback; }

void* dependency(void*, const std::string& name) {
  return loaded_library(native(name).filename().u8string());
}

const char* const kCudaDriver = "nvcuda.dll";

std::string cublas_file(int major) { return "cublas64_" + std::to_string(major) + ".dll"; }

std::string cublas_folder(int major) {
  return major == 12 ? "/nvidia/cublas/bin/" : "/nvidia/cu13/bin/x86_64/";
}

// CUDA 13 has the first, and CUDA 12 the second.
std::vector<std::string> toolkit_folders() {
  const std::optional<std::string> root = variable("CUDA_PATH");
  if (!root) return {};
  return {*root + "/bin/x64/", *root + "/bin/"};
}

double sine(double x) {
  static const auto function = of_universal_runtime<double(double)>("sin");
  return function(x);
}

double cosine(double x) {
  static const auto function = of_universal_runtime<double(double)>("cos");
  return function(x);
}

double power(double x, double y) {
  static const auto function = of_universal_runtime<double(double, double)>("pow");
  return function(x, y);
}

}  // namespace anydevice::system

#endif
