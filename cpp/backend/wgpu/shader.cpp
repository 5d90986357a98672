#include "backend/wgpu/shader.h"

#include <algorithm>
#include <sstream>
#include <string_view>

#include "anydevice/error.h"
#include "ops/dtypes.h"
#include "ops/fused.h"
#include "ops/polynomials.h"
#include "ops/reduction.h"
#include "runtime/embedded.h"

namespace anydevice::wgpu {
namespace {

// Indexed by Op. The WGSL names its functions after these.
constexpr const char* kOpNames[] = {
#define ANYDEVICE_OP(op, ...) #op,
#include "ops/ops.def"
#undef ANYDEVICE_OP
};

std::string file(const std::string& name) {
  for (const EmbeddedFile* file = kWgslFiles; file->name != nullptr; ++file) {
    if (name == file->name) return std::string(file->bytes);
  }
  fail(ErrorKind::Kernel, "the build has no %s.wgsl", name.c_str());
}

void fill_in(std::string& text, std::string_view word, const std::string& value) {
  for (size_t at = 0; (at = text.find(word, at)) != std::string::npos; at += value.size()) {
    text.replace(at, word.size(), value);
  }
}

// Exact, and the same in every locale.
std::string literal(double value) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(17);
  text << "Real(" << std::scientific << value << ")";
  return text.str();
}

template <class T, size_t N>
std::string polynomial(const std::string& name, const T (&coefficients)[N]) {
  std::string text =
      "fn " + name + "(x: Real) -> Real {\n  var sum = " + literal(coefficients[0]) + ";\n";
  for (size_t i = 1; i < N; ++i) text += "  sum = fma(sum, x, " + literal(coefficients[i]) + ");\n";
  return text + "  return sum;\n}\n";
}

// What elementary.wgsl needs from ops/polynomials.h.
template <class T>
std::string polynomials() {
  using P = Polynomials<T>;
  return polynomial("exp_polynomial", P::kExp) + polynomial("log_polynomial", P::kLog) +
         polynomial("tail_polynomial", P::kTail) + "const TAIL_END = " + literal(P::kTailEnd) +
         ";\nconst TAIL_PIVOT = " + literal(Polynomials<double>::kPivot) + ";\n";
}

template <class Number>
std::string constant(const std::string& name, Number value) {
  return "const " + name + " = " + std::to_string(static_cast<int>(value)) + "u;\n";
}

std::string levels(const std::string& name, Codes codes) {
  std::string text = "const " + name + " = vec4(";
  for (const uint32_t word : levels_of(codes).words)
    text.append(std::to_string(word)).append("u, ");
  return text + ");\n";
}

// The function by which chain.wgsl applies an op. A unary one takes `a`, and passes a NaN on.
std::string follow_source() {
  std::string cases;
  for (size_t number = 0; number < std::size(kOpNames); ++number) {
    const std::string start = "    case " + std::to_string(number) + "u: { return ";
    const std::string function = std::string("real_") + kOpNames[number];
    if (is_binary_link(static_cast<Op>(number)))
      cases.append(start).append(function + "(a, b); }\n");
    if (is_unary_link(static_cast<Op>(number)))
      cases.append(start).append("select(" + function + "(a), a, is_nan(a)); }\n");
  }
  return "fn follow(op: u32, a: Real, b: Real) -> Real {\n  switch op {\n" + cases +
         "    default: { return nan(); }\n  }\n}\n";
}

// The bindings and accessors of each operand. `for_inputs` is more that each input gets.
std::string operands_source(const Variant& variant, const std::string& for_inputs) {
  const Shader& shader = *variant.shader;
  std::string source;
  // Binding 0 has the parameters.
  int binding = 1;
  for (int number = 0; number < shader.operand_count(); ++number) {
    const bool is_output = number < shader.output_count;
    const DType dtype = variant.dtypes[number];
    std::string text = file("operand") + (is_output ? file("store") + file("output") : for_inputs);
    fill_in(text, "$NAME", shader.operands[number]);
    fill_in(text, "$NUMBER", std::to_string(number));
    fill_in(text, "$BINDING", std::to_string(binding));
    fill_in(text, "$WORDS_BINDING", std::to_string(binding + 1));
    fill_in(text, "$SIZE", std::to_string(itemsize_of(dtype)));
    fill_in(text, "$DTYPE", std::to_string(static_cast<int>(dtype)) + "u");
    source += text;
    binding += is_output ? 2 : 1;
  }
  return source;
}

}  // namespace

std::string name_of(const Variant& variant) {
  std::string name =
      std::string(variant.shader->name) + "_" + kOpNames[static_cast<int>(variant.op)];
  for (int index = 0; index < variant.shader->operand_count(); ++index) {
    name += std::string("_") + row_of(variant.dtypes[index]).suffix;
  }
  return name;
}

std::string source_of(const Variant& variant, int subgroup) {
  const auto& [shader, op, dtypes] = variant;
  const bool wide = shader->doubles == Doubles::Computed &&
                    std::count(std::begin(dtypes), std::end(dtypes), DType::Float64) > 0;
  std::string source = wide ? file("float64") : file("halves") + file("float32");
  source += file("common") + file("u64") + file("dtypes");
  std::string for_inputs;
  std::istringstream names(shader->files);
  for (std::string name; names >> name;) {
    source += file(name);
    if (name == "tiles") for_inputs = file("fetch");
    if (name == "map") for_inputs = file("input");
    if (name == "team")
      source += constant("SUBGROUP", subgroup) + file(subgroup > 1 ? "subgroups" : "no_subgroups");
    if (name == "elementary") source += wide ? polynomials<double>() : polynomials<float>();
    if (name == "quantized")
      source += levels("UNEVEN_LEVELS", Codes::Uneven) + levels("FLOAT4_LEVELS", Codes::Float4);
    if (name == "chain") source += follow_source();
    if (name == "reduce") {
      source += constant("COMBINE", reduction_of(op).combine) +
                constant("OUTCOME", reduction_of(op).outcome);
    }
  }
  fill_in(source, "$OP", kOpNames[static_cast<int>(op)]);
  fill_in(source, "$KIND", is_float(dtypes[0]) ? "real" : "integer");
  return source + operands_source(variant, for_inputs);
}

}  // namespace anydevice::wgpu
