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
         polynomial("atan_polynomial", P::kAtan) + polynomial("tail_polynomial", P::kTail) +
         "const TAIL_END = " + literal(P::kTailEnd) +
         ";\nconst TAIL_PIVOT = " + literal(Polynomials<double>::kPivot) + ";\n";
}

template <class Number>
std::string constant(const std::string& name, Number value) {
  return "const " + name + " = " + std::to_string(static_cast<int>(value)) + "u;\n";
}

std::string flag(const std::string& name, bool value) {
  return "const " + name + (value ? " = true;\n" : " = false;\n");
}

// Writes down what codes_of() does to a block's lines.
struct Expression {
  std::string text;

  Expression operator>>(int distance) const {
    return {"(" + text + " >> " + std::to_string(distance) + "u)"};
  }
  Expression operator<<(int distance) const {
    return {"(" + text + " << " + std::to_string(distance) + "u)"};
  }
  Expression operator&(uint32_t mask) const {
    return {"(" + text + " & " + std::to_string(mask) + "u)"};
  }
  void operator|=(const Expression& other) { text += (text.empty() ? "" : " | ") + other.text; }
};

// What quantized.wgsl needs to know of its format.
std::string format_source(QuantizedFormat format) {
  const Encoding e = encoding_of(format);
  std::string text =
      constant("BITS", e.bits) + constant("SCALES", e.scales) + constant("BLOCKS", e.blocks) +
      constant("HEAD_BYTES", e.head_bytes) + constant("FACTOR_LINES", e.factor_lines) +
      constant("FACTOR_BIAS", e.factor_bias) + constant("ZERO_LEVEL", e.zero()) +
      flag("HAS_TABLE", e.codes != Codes::Affine) + flag("HAS_OFFSET", e.has_offset) +
      flag("HAS_HALVES", e.has_half_blocks) + "const LEVELS = vec4(";
  for (const uint32_t word : levels_of(e.codes).words)
    text.append(std::to_string(word)).append("u, ");
  text += ");\nfn codes_of(lines: Steps) -> Steps {\n  return Steps(";
  const auto line = [](int i) {
    return Expression{std::string(i < 4 ? "lines.low." : "lines.high.") + "xyzw"[i % 4]};
  };
  for (int step = 0; step < kBlockSteps; ++step)
    text += (step % 4 == 0 ? "vec4(" : "") + codes_of(e.bits, step, line).text +
            (step % 4 == 3 ? "), " : ", ");
  return text + ");\n}\n";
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

// The function that reads a pack as words, and for an output the one that writes it so.
std::string packs_by_words(int words, bool is_written) {
  std::string reads;
  std::string writes;
  for (int word = 0; word < words; ++word) {
    const std::string index = "index * $SIZEu + " + std::to_string(word) + "u";
    reads += "$NAME_word(" + index + "), ";
    writes += "  $NAME_set_word(" + index + ", pack[" + std::to_string(word) + "]);\n";
  }
  const std::string reader =
      "fn $NAME_pack(index: u32) -> Pack$SIZE { return Pack$SIZE(" + reads + "); }\n";
  return is_written ? reader + "fn $NAME_set_pack(index: u32, pack: Pack$SIZE) {\n" + writes + "}\n"
                    : reader;
}

// The way to an operand's memory.
std::string memory_source(const Variant& variant, int number, bool is_weights) {
  const int owner = variant.owners[number];
  const int size = itemsize_of(variant.dtypes[number]);
  if (variant.shader->writes(number)) {
    const std::string bound =
        size < 4 ? file("store") + file("bound_atomics") : file("bound_words");
    return (owner == kNoBinding ? file("unbound") : bound) + packs_by_words(size, true) +
           file("output");
  }
  if (owner == number)
    return is_weights ? file("bound_weights") + packs_by_words(size, false) : file("bound_packs");
  const std::string name = variant.shader->operands[owner];
  const std::string words =
      "fn $NAME_word(index: u32) -> u32 { return " + name + "_word(index); }\n";
  if (size != itemsize_of(variant.dtypes[owner])) return words + packs_by_words(size, false);
  return words + "fn $NAME_pack(index: u32) -> Pack$SIZE { return " + name + "_pack(index); }\n";
}

// The bindings and accessors of each operand. `for_inputs` is more that each input gets.
std::string operands_source(const Variant& variant, const std::string& for_inputs,
                            bool has_weights) {
  const Shader& shader = *variant.shader;
  std::string source;
  // Binding 0 has the parameters.
  int binding = 0;
  for (int number = 0; number < shader.operand_count(); ++number) {
    const DType dtype = variant.dtypes[number];
    const bool is_weights = has_weights && dtype == kWeightWords;
    std::string text = file("operand") + memory_source(variant, number, is_weights);
    if (!shader.writes(number)) text += is_weights ? file("weights") : for_inputs;
    binding += variant.owners[number] == number ? 1 : 0;
    fill_in(text, "$NAME", shader.operands[number]);
    fill_in(text, "$NUMBER", std::to_string(number));
    fill_in(text, "$BINDING", std::to_string(binding));
    fill_in(text, "$SIZE", std::to_string(itemsize_of(dtype)));
    fill_in(text, "$DTYPE", std::to_string(static_cast<int>(dtype)) + "u");
    source += text;
  }
  return source;
}

bool has_weights(const Shader& shader) {
  return std::string_view(shader.files).find("quantized") != std::string_view::npos;
}

}  // namespace

std::string name_of(const Variant& variant) {
  std::string name =
      std::string(variant.shader->name) + "_" + kOpNames[static_cast<int>(variant.op)];
  for (int index = 0; index < variant.shader->operand_count(); ++index) {
    name += std::string("_") + row_of(variant.dtypes[index]).suffix;
  }
  constexpr const char* kFormats[] = {
#define ANYDEVICE_FORMAT(format, ...) "_" #format,
#include "ops/formats.def"
#undef ANYDEVICE_FORMAT
  };
  return has_weights(*variant.shader) ? name + kFormats[static_cast<int>(variant.format)] : name;
}

std::string source_of(const Variant& variant, const Traits& traits) {
  const auto& [shader, op, dtypes, owners, format] = variant;
  const int subgroup = traits.subgroup;
  const bool wide = shader->doubles == Doubles::Computed &&
                    std::count(std::begin(dtypes), std::end(dtypes), DType::Float64) > 0;
  std::string source = wide ? file("float64") : file("halves") + file("float32");
  source += file("common") + file("u64") + file("dtypes") + flag("HAS_FLOAT16", traits.float16);
  std::string for_inputs;
  std::istringstream names(shader->files);
  for (std::string name; names >> name;) {
    source += file(name);
    if (name == "tiles") for_inputs = file("fetch");
    if (name == "map") for_inputs = file("input");
    if (name == "team")
      source += constant("SUBGROUP", subgroup) + file(subgroup > 1 ? "subgroups" : "no_subgroups");
    if (name == "elementary") source += wide ? polynomials<double>() : polynomials<float>();
    if (name == "quantized") source += format_source(format);
    if (name == "quantized_row")
      source += traits.byte_dots ? file("rounding") + file("byte_dots") + file("staged_bytes")
                                 : file("staged_floats");
    if (name == "chain") source += follow_source();
    if (name == "scan") source += flag("MULTIPLIES", combine_of_scan(op) == Combine::Multiply);
    if (name == "reduce") {
      source += constant("COMBINE", reduction_of(op).combine) +
                constant("OUTCOME", reduction_of(op).outcome);
    }
  }
  fill_in(source, "$OP", kOpNames[static_cast<int>(op)]);
  fill_in(source, "$KIND", is_float(dtypes[0]) ? "real" : "integer");
  return source + operands_source(variant, for_inputs, has_weights(*shader));
}

}  // namespace anydevice::wgpu
