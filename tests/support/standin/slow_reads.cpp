// Preloaded, this makes each read of a tensor take as long as one from a slow disk.

#include <dlfcn.h>
#include <unistd.h>

ssize_t pread64(int file, void* buffer, size_t size, off64_t offset) {
  if (size >= 4096) usleep(600'000);
  return reinterpret_cast<decltype(&pread64)>(dlsym(RTLD_NEXT, "pread64"))(file, buffer, size,
                                                                           offset);
}
