// Preloaded, this shows a process the /sys, /proc and /dev files under $STANDIN_ROOT in place of
// the real ones, and 64 CPUs. The probes and the crates under them run unchanged.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <string>

#include "machine.h"

namespace {

// Files under /proc are real unless the tree has its own.
std::string redirect(const char* path) {
  std::string real = path;
  const auto under = [&](const std::string& folder) { return real.rfind(folder, 0) == 0; };
  const std::string own = "/proc/" + std::to_string(getpid()) + "/";
  std::string moved = standin::setting("STANDIN_ROOT") +
                      (under(own) ? "/proc/self/" + real.substr(own.size()) : real);
  if (under("/proc/"))
    return syscall(SYS_faccessat, AT_FDCWD, moved.c_str(), F_OK) == 0 ? moved : real;
  for (const char* folder : {"/sys/class/", "/sys/bus/", "/sys/devices/system/cpu/",
                             "/sys/fs/cgroup", "/dev/dri", "/dev/kfd"}) {
    if (under(folder)) return moved;
  }
  return real;
}

}  // namespace

#define STANDIN_REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

int open64(const char* path, int flags, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return STANDIN_REAL(open64)(redirect(path).c_str(), flags, mode);
}

DIR* opendir(const char* path) { return STANDIN_REAL(opendir)(redirect(path).c_str()); }

ssize_t readlink(const char* path, char* buffer, size_t size) {
  return STANDIN_REAL(readlink)(redirect(path).c_str(), buffer, size);
}

int statx(int folder, const char* path, int flags, unsigned mask, struct statx* result) {
  return STANDIN_REAL(statx)(folder, redirect(path).c_str(), flags, mask, result);
}

int sched_getaffinity(pid_t /*process*/, size_t size, cpu_set_t* set) {
  CPU_ZERO_S(size, set);
  for (int cpu = 0; cpu < 64; ++cpu) CPU_SET_S(cpu, size, set);
  return 0;
}
