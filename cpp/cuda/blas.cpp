#include "cuda/blas.h"

#include <dlfcn.h>

#include <cstdlib>
#include <vector>

namespace anydevice::cuda {
namespace {

struct Library {
  BlasFunctions calls{};
  bool usable = false;
  std::string path_or_reason;
  // That of its cuBLASLt, or zero if it has none.
  size_t partner_version = 0;
  LtFunctions lt_calls{};
  bool has_lt = true;
};

struct State {
  std::mutex lock;
  std::vector<std::string> package_folders;
  const Library* library = nullptr;
  Blas* by_gpu[128] = {};
};

State& state() {
  // Never destroyed: other threads may still multiply while the process exits.
  static auto* const kState = new State;
  return *kState;
}

// pip's copy comes before the system's, since a torch that is imported later needs that one.
std::vector<std::string> candidates() {
  std::vector<std::string> names;
  for (const int major : {13, 12}) {
    if (driver().cuda_version < 1000 * major) continue;
    const std::string file = "libcublas.so." + std::to_string(major);
    const std::string in_package =
        (major == 12 ? "/nvidia/cublas/lib/" : "/nvidia/cu13/lib/") + file;
    for (const std::string& folder : state().package_folders) names.push_back(folder + in_package);
    names.push_back(file);
  }
  return names;
}

// cuBLAS does its work in cuBLASLt, which must be of the same version. The loader would take that
// from LD_LIBRARY_PATH before it looked beside cuBLAS, so the one beside it is loaded first.
void load_sibling(const std::string& path) {
  const std::string stem = "/libcublas.so";
  const size_t at = path.rfind(stem);
  if (at == std::string::npos) return;
  const std::string sibling =
      path.substr(0, at) + "/libcublasLt.so" + path.substr(at + stem.size());
  dlopen(sibling.c_str(), RTLD_NOW | RTLD_LOCAL);
}

std::string dotted(size_t version) {
  return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

template <class Function>
bool find(Function& function, void* library, const char* name) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

Library load() {
  const char* setting = std::getenv("ANYDEVICE_CUBLAS");  // NOLINT(concurrency-mt-unsafe)
  const std::string chosen = setting != nullptr ? setting : "";
  if (chosen == "0") return {{}, false, "ANYDEVICE_CUBLAS is 0"};
  const std::vector<std::string> names = chosen.empty() ? candidates() : std::vector{chosen};
  // A second copy would cost hundreds of megabytes.
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      if (only_if_loaded == 0) load_sibling(name);
      void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | only_if_loaded);
      if (handle == nullptr) continue;
      Library library{{}, true, name};
#define ANYDEVICE_FIND(ours, theirs, ...) \
  library.usable &= find(library.calls.ours, handle, #theirs);
      ANYDEVICE_BLAS_FUNCTIONS(ANYDEVICE_FIND)
      if (!library.usable) continue;
      // This finds the cuBLASLt that the loader has paired it with.
      void* partner = dlsym(handle, "cublasLtGetVersion");
      if (partner != nullptr) library.partner_version = reinterpret_cast<size_t (*)()>(partner)();
#define ANYDEVICE_FIND_IN_LT(ours, theirs, ...) \
  library.has_lt &= find(library.lt_calls.ours, handle, #theirs);
      ANYDEVICE_LT_FUNCTIONS(ANYDEVICE_FIND_IN_LT)
      return library;
    }
  }
  return {{}, false, (chosen.empty() ? "cuBLAS 12 or 13" : chosen) + " could not be loaded"};
}

void open(Blas& blas, const Library& library) {
  blas.calls = &library.calls;
  blas.lt_calls = &library.lt_calls;
  blas.description = "anydevice's own kernel, as " + library.path_or_reason;
  if (!library.usable) return;
  cublasContext* handle = nullptr;
  int version = 0;
  // The version needs no handle, and making one would already run a mismatched pair.
  Status status = library.calls.version(nullptr, &version);
  const auto own_version = static_cast<size_t>(version);
  if (status == 0 && library.partner_version != 0 && library.partner_version != own_version) {
    blas.description += " is cuBLAS " + dotted(own_version) + " but the process has cuBLASLt " +
                        dotted(library.partner_version);
    return;
  }
  if (status == 0) status = library.calls.create(&handle);
  // This mode has no TF32, and sums halves in float32 throughout.
  if (status == 0) status = library.calls.set_math_mode(handle, kFullPrecisionSums);
  if (status == 0 && library.has_lt) status = library.lt_calls.create(&blas.lt_handle);
  if (status != 0) {
    blas.description += " failed with status " + std::to_string(status);
    return;
  }
  blas.handle = handle;
  blas.description = "cuBLAS " + dotted(own_version) + " (" + library.path_or_reason + ")";
}

}  // namespace

Blas& blas(int index) {
  State& all = state();
  const std::lock_guard lock(all.lock);
  if (all.library == nullptr) all.library = new Library(load());
  if (all.by_gpu[index] == nullptr) open(*(all.by_gpu[index] = new Blas), *all.library);
  return *all.by_gpu[index];
}

void add_package_folder(std::string folder) {
  const std::lock_guard lock(state().lock);
  state().package_folders.push_back(std::move(folder));
}

}  // namespace anydevice::cuda
