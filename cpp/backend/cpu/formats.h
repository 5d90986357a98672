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
    case QuantizedFormat::Q8_0:
      return body(FormatTag<QuantizedFormat::Q8_0>{});
    case QuantizedFormat::Q4_0:
      return body(FormatTag<QuantizedFormat::Q4_0>{});
    case QuantizedFormat::Q4_1:
      return body(FormatTag<QuantizedFormat::Q4_1>{});
    case QuantizedFormat::Q5_0:
      return body(FormatTag<QuantizedFormat::Q5_0>{});
    case QuantizedFormat::Q5_1:
      return body(FormatTag<QuantizedFormat::Q5_1>{});
    case QuantizedFormat::Q4_K:
      return body(FormatTag<QuantizedFormat::Q4_K>{});
    case QuantizedFormat::Q5_K:
      return body(FormatTag<QuantizedFormat::Q5_K>{});
    case QuantizedFormat::Q6_K:
      return body(FormatTag<QuantizedFormat::Q6_K>{});
  }
}

}  // namespace anydevice::cpu::ANYDEVICE_ISA
