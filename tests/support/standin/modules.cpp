// The stand-in's modules and launches. It reads the PTX that it is given, holds each launch to what
// that declares, and runs the kernel's translation from a library in $STANDIN_KERNELS.

#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <map>
#include <thread>

#include "queue.h"
#include "threads.h"

struct CUfunc_st {
  CUcontext context;
  std::string name;
  size_t argument_bytes = 0;
  unsigned most_threads = 1024;
  unsigned most_shared_bytes = 48 << 10;
  const standin::Kernel* kernel = nullptr;
};

struct CUmod_st {
  std::map<std::string, CUfunc_st> functions;
};

namespace standin {
namespace {

int modules_loaded = 0;
size_t kernels_loaded = 0;
// Launches can be counted without the time that running them would take.
bool skips_work = false;
// A test can stall the compiler, to see what goes on meanwhile.
std::atomic<bool> stalling{false};
std::atomic<bool> stalled{false};

// From ".param .u64 name" or ".param .align 8 .b8 name[24]".
void add_parameter(CUfunc_st& function, const std::string& line) {
  size_t alignment = 0;
  size_t bytes = 0;
  if (const size_t bracket = line.find('['); bracket != std::string::npos) {
    alignment = std::stoul(line.substr(line.find(".align") + 6));
    bytes = std::stoul(line.substr(bracket + 1));
  } else {
    alignment = bytes = std::stoul(line.substr(line.find_first_of("0123456789"))) / 8;
  }
  function.argument_bytes += -function.argument_bytes % alignment + bytes;
}

CUresult parse(const char* ptx, CUmod_st& module) {
  int target = 0;
  CUfunc_st* declaring = nullptr;
  for (std::string line : split(ptx, '\n')) {
    line.erase(0, line.find_first_not_of(" \t"));
    const auto after = [&](const char* start) {
      return line.rfind(start, 0) == 0 ? line.c_str() + std::strlen(start) : nullptr;
    };
    if (const char* number = after(".target sm_")) target = std::stoi(number);
    if (const char* rest = after(".visible .entry ")) {
      const std::string name(rest, std::strcspn(rest, "("));
      declaring = &(module.functions[name] = {current(), name});
    }
    if (declaring == nullptr) continue;
    if (after(".param") != nullptr) add_parameter(*declaring, line);
    if (const char* number = after(".maxntid ")) declaring->most_threads = std::stoi(number);
    if (after("{") != nullptr) declaring = nullptr;
  }
  return target != 0 && target <= visible()[current()->device].sm ? CUDA_SUCCESS
                                                                  : CUDA_ERROR_INVALID_PTX;
}

const Kernel* compiled(const std::string& name) {
  for (const std::string& path : split(setting("STANDIN_KERNELS"), ':')) {
    void* library = dlopen(path.c_str(), RTLD_NOW);
    void* kernel = library != nullptr ? dlsym(library, ("standin_" + name).c_str()) : nullptr;
    if (kernel != nullptr) return static_cast<const Kernel*>(kernel);
  }
  return nullptr;
}

}  // namespace
}  // namespace standin

using namespace standin;

// For tests.
extern "C" int standin_modules_loaded() { return modules_loaded; }
extern "C" size_t standin_kernels_loaded() { return kernels_loaded; }
extern "C" void standin_stall_loads(int stall) { stalling = stall != 0; }
extern "C" int standin_is_stalled() { return stalled ? 1 : 0; }

extern "C" void standin_skip_work() { skips_work = true; }

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  // It gives up after ten seconds, so that a test fails rather than hangs.
  for (int turn = 0; stalling && turn < 10000; ++turn) {
    stalled = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  stalled = false;
  STANDIN_ENTER();
  STANDIN_TRY(check_capture_mode());
  *module = new CUmod_st;
  const CUresult result = parse(static_cast<const char*>(image), **module);
  if (result != CUDA_SUCCESS && count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER &&
      options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
    std::snprintf(static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1]),
                  "no usable .target");
  }
  kernels_loaded += (*module)->functions.size();
  modules_loaded += result == CUDA_SUCCESS ? 1 : 0;
  return result;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  STANDIN_ENTER();
  const auto declared = module->functions.find(name);
  if (declared == module->functions.end()) return CUDA_ERROR_NOT_FOUND;
  *function = &declared->second;
  const Kernel* kernel = (*function)->kernel = compiled(name);
  if (kernel != nullptr && kernel->argument_bytes == (*function)->argument_bytes)
    return CUDA_SUCCESS;
  return complain(CUDA_ERROR_NOT_FOUND,
                  std::string(name) + " has no translation that fits its PTX");
}

// Static arrays are not counted.
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction /*function*/) {
  STANDIN_ENTER();
  *value = 0;
  return which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  STANDIN_ENTER();
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
  if (static_cast<unsigned>(value) > kMostSharedBytes) return CUDA_ERROR_INVALID_VALUE;
  function->most_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** separate, void** extra) {
  STANDIN_ENTER();
  STANDIN_TRY(find(stream));
  if (function->context != current())
    return complain(CUDA_ERROR_INVALID_HANDLE, "another context's kernel");
  if (grid_y * grid_z * block_y * block_z != 1 || separate != nullptr) {
    return complain(CUDA_ERROR_NOT_SUPPORTED,
                    "only flat launches with one argument buffer are emulated");
  }
  if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > function->most_threads ||
      shared > function->most_shared_bytes) {
    return complain(CUDA_ERROR_INVALID_VALUE, function->name + " is launched past its limits");
  }
  if (extra == nullptr || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
      extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END ||
      *static_cast<size_t*>(extra[3]) != function->argument_bytes ||
      function->argument_bytes > 4096) {
    return complain(CUDA_ERROR_INVALID_VALUE,
                    function->name + " is given arguments of the wrong size");
  }
  const char* first = static_cast<const char*>(extra[1]);
  stream->add([=, arguments = std::vector(first, first + function->argument_bytes)] {
    if (function->context->fault != CUDA_SUCCESS || skips_work) return;
    dynamic_shared_bytes = shared;
    if (run_grid(*function->kernel, arguments.data(), grid_x, block_x)) return;
    function->context->fault = complain(CUDA_ERROR_LAUNCH_FAILED,
                                        function->name + " needs a whole warp, and has only part");
  });
  return CUDA_SUCCESS;
}
