// The way from a quantized format's value to code that is compiled for it.
#pragma once

#include "ops/quantized.h"

namespace anydevice::cpu::ANYDEVICE_ISA {

template <QuantizedFormat kFormat>
struct FormatTag {
  static constexpr QuantizedFormat kValue = kFormat;
};

template <class Body>
ANYDEVICE_INLINE void with_format(QuantizedFormat format, const Body& body) {
  switch (format) {
#define ANYDEVICE_FORMAT(name, ...) \
  case QuantizedFormat::name:       \
    return body(FormatTag<QuantizedFormat::name>{});
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
