// The GPU programs that are built into the library.
#pragma once

#include <string_view>

namespace anydevice {

struct EmbeddedFile {
  // From the folder cpp/, such as "backend/cuda/ptx/unary.ptx". Null in the entry that ends the list.
  const char* path;
  std::string_view text;
};

// build.rs generates this.
extern const EmbeddedFile kEmbeddedFiles[];

}  // namespace anydevice
