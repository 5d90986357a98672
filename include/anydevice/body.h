// Makes a C++ function the body of an op that Rust declares with custom_op!.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "anydevice/context.h"
#include "anydevice/tensor_view.h"

// Exports `function`, which takes `const Context&`, then the op's parameters, then its results. A
// tensor is `const TensorView&`. An optional one is `const TensorView*`, and null if it is absent.
// A scalar is bool, int32_t, int64_t, float or double.
#define ANYDEVICE_BODY(function)                                                          \
  extern "C" const ::anydevice::detail::Body ANYDEVICE_JOIN(ANYDEVICE_PREFIX, function) = \
      ::anydevice::detail::Adapter<function>::kBody

// anydevice-build defines ANYDEVICE_PREFIX from the crate's name, so two crates' bodies cannot
// clash.
#define ANYDEVICE_JOIN(prefix, name) ANYDEVICE_JOIN_EXPANDED(prefix, name)
#define ANYDEVICE_JOIN_EXPANDED(prefix, name) prefix##name

namespace anydevice::detail {

// Each argument is one word: the address of a view, or a scalar in the low bits.
using BodyFunction = void (*)(const Context& context, const uint64_t* words,
                              const Reporter& reporter);

// `Body` of src/abi/definition.rs.
struct Body {
  BodyFunction function;
  // One for each parameter, which Rust compares with the op's declaration before any call.
  const char* letters;
};

template <class T>
constexpr char letter_of() {
  constexpr char kLetter = std::is_same_v<T, const TensorView&>   ? 't'
                           : std::is_same_v<T, const TensorView*> ? '?'
                           : std::is_same_v<T, bool>              ? 'b'
                           : std::is_same_v<T, int32_t>           ? 'i'
                           : std::is_same_v<T, int64_t>           ? 'l'
                           : std::is_same_v<T, float>             ? 'f'
                           : std::is_same_v<T, double>            ? 'd'
                                                                  : '\0';
  static_assert(kLetter != '\0', "a body cannot take this type; see ANYDEVICE_BODY");
  return kLetter;
}

template <class T>
T from_word(uint64_t word) {
  if constexpr (std::is_reference_v<T>) {
    return *from_word<const TensorView*>(word);
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), &word,
                sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
}

template <auto kFunction>
struct Adapter;

template <class... Parameters, void (*kFunction)(const Context&, Parameters...)>
struct Adapter<kFunction> {
  template <size_t... kIndices>
  static void spread(const Context& context, [[maybe_unused]] const uint64_t* words,
                     std::index_sequence<kIndices...>) {
    kFunction(context, from_word<Parameters>(words[kIndices])...);
  }

  // The runtime may be in another library, with another copy of the C++ library.
  static void call(const Context& context, const uint64_t* words, const Reporter& reporter) {
    try {
      spread(context, words, std::index_sequence_for<Parameters...>{});
    } catch (...) {
      report_exception(reporter);
    }
  }

  static constexpr char kLetters[] = {letter_of<Parameters>()..., '\0'};
  static constexpr Body kBody = {call, kLetters};
};

}  // namespace anydevice::detail
