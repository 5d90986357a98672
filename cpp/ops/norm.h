// What keeps the norms right for values whose squares overflow.
#pragma once

namespace anydevice {

// A norm is the same for a row and for a multiple of it, if eps is scaled by the square. So a row
// whose sum of squares overflows is taken again, times this. No sum of up to 2^37 squares overflows
// then, and the values that underflow are too small to count beside the others.
template <class C>
inline constexpr C kNormShrink = sizeof(C) == 4 ? 0x1p-84 : 0x1p-532;

}  // namespace anydevice
