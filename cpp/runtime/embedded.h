// The GPU programs that are built into the library.
#pragma once

#include <string_view>

namespace anydevice {

struct EmbeddedFile {
  // Without its folder and extension, such as "unary". Null in the entry that ends the list.
  const char* name;
  std::string_view bytes;
};

// build.rs generates these. The PTX is compressed by LZMA, to about a tenth of its size.
extern const EmbeddedFile kPtxFiles[];
extern const EmbeddedFile kWgslFiles[];

}  // namespace anydevice
