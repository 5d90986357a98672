#include "backend/cuda/blas.h"

#include <memory>
#include <vector>

#include "runtime/system.h"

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
    const std::string file = system::cublas_file(major);
    const std::string in_package = system::cublas_folder(major) + file;
    for (const std::string& folder : state().package_folders) names.push_back(folder + in_package);
    for (const std::string& folder : system::toolkit_folders()) names.push_back(folder + file);
    names.push_back(file);
  }
  return names;
}

// The cuBLASLt beside a cuBLAS, or nothing if that has an unusual name.
std::string sibling_of(std::string path) {
  const std::string stem = "cublas";
  const size_t at = path.find(stem, path.find_last_of("/\\") + 1);
  return at == std::string::npos ? "" : path.insert(at + stem.size(), "Lt");
}

// cuBLAS does its work in cuBLASLt, which must be of the same version. The loader would take that
// from LD_LIBRARY_PATH before it looked beside cuBLAS, so the one beside it is loaded first.
void* open_with_sibling(const std::string& name) {
  const std::string sibling = sibling_of(name);
  if (sibling.find('/') != std::string::npos) system::open_library(sibling);
  return system::open_library(name);
}

std::string dotted(size_t version) {
  return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

template <class Function>
bool find(Function& function, void* library, const char* name) {
  function = reinterpret_cast<Function>(system::find_symbol(library, name));
  return function != nullptr;
}

Library load() {
  const std::string chosen = system::variable("ANYDEVICE_CUBLAS").value_or("");
  if (chosen == "0") return {{}, false, "ANYDEVICE_CUBLAS is 0"};
  const std::vector<std::string> names = chosen.empty() ? candidates() : std::vector{chosen};
  // A second copy would cost hundreds of megabytes.
  for (const auto get : {system::loaded_library, open_with_sibling}) {
    for (const std::string& name : names) {
      void* handle = get(name);
      if (handle == nullptr) continue;
      Library library{{}, true, name};
#define ANYDEVICE_FIND(ours, theirs, ...) \
  library.usable &= find(library.calls.ours, handle, #theirs);
      ANYDEVICE_BLAS_FUNCTIONS(ANYDEVICE_FIND)
      if (!library.usable) continue;
      // This finds the cuBLASLt that the loader has paired it with.
      void* lt = system::dependency(handle, sibling_of(name));
      void* partner = system::find_symbol(lt, "cublasLtGetVersion");
      if (partner != nullptr) library.partner_version = reinterpret_cast<size_t (*)()>(partner)();
#define ANYDEVICE_FIND_IN_LT(ours, theirs, ...) \
  library.has_lt &= find(library.lt_calls.ours, lt, #theirs);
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
    blas.may_work_later = handle == nullptr;
    return;
  }
  blas.handle = handle;
  blas.description = "cuBLAS " + dotted(own_version) + " (" + library.path_or_reason + ")";
}

}  // namespace

Blas& blas(int index, bool may_start) {
  // Other threads read a Blas without the lock, so none changes once it has been given out.
  static auto* const kAbsent = new Blas;
  State& all = state();
  const std::lock_guard lock(all.lock);
  Blas*& own = all.by_gpu[index];
  if (own != nullptr && !own->may_work_later) return *own;
  if (!may_start) return *kAbsent;
  if (all.library == nullptr) all.library = new Library(load());
  auto fresh = std::make_unique<Blas>();
  open(*fresh, *all.library);
  if (own == nullptr || !fresh->may_work_later) own = fresh.release();
  return *own;
}

void add_package_folder(std::string folder) {
  const std::lock_guard lock(state().lock);
  state().package_folders.push_back(std::move(folder));
}

}  // namespace anydevice::cuda
