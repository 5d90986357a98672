#include "backend/wgpu/variants.h"

#include <algorithm>
#include <sstream>
#include <string_view>

#include "runtime/embedded.h"
#include "ops/polynomials.h"

namespace anydevice::wgpu {
namespace {

struct OpRow {
  const char* value;
  bool takes_floats;
  bool takes_integers;
  bool takes_bools;
};

// Indexed by Op.
constexpr OpRow kOps[] = {
#define ANYDEVICE_OP(op, name, family, dtypes, function) \
  {#op, kIn##dtypes<float>, kIn##dtypes<int32_t>, kIn##dtypes<Bool>},
#include "ops/ops.def"
#undef ANYDEVICE_OP
};

const OpRow& row_of(Op op) { return kOps[static_cast<size_t>(op)]; }

bool is_index(DType dtype) { return dtype == DType::Int32 || dtype == DType::Int64; }

// For the ops that compute, none of which takes the 8-bit floats.
bool is_taken_by(Op op, DType dtype) {
  if (is_float(dtype)) return row_of(op).takes_floats;
  if (dtype == DType::Bool) return row_of(op).takes_bools;
  return row_of(dtype).kind != DTypeKind::Float8 && row_of(op).takes_integers;
}

// Whether `other` is the float dtype `dtype`, or the one that it is computed in.
bool is_or_widens(DType dtype, DType other) {
  return is_float(dtype) && (other == dtype || other == computed_in(dtype));
}

DType result_of_sum(DType dtype) {
  if (is_float(dtype)) return dtype;
  return row_of(dtype).kind == DTypeKind::Unsigned ? DType::UInt64 : DType::Int64;
}

DType result_of_reduction(Op op, DType dtype) {
  const Reduction reduction = reduction_of(op);
  if (reduction.outcome == Outcome::Position) return DType::Int64;
  return reduction.combine == Combine::Add ? result_of_sum(dtype) : dtype;
}

// Quantized weights, and scratch memory that holds records of four words, have this dtype.
constexpr DType kWords = DType::Int32;

using DTypes = const DType*;

// Whether `other` is `dtype`, or a half type beside float32.
bool is_or_narrows(DType dtype, DType other) { return is_or_widens(other, dtype); }

bool fits_product(Op /*op*/, DTypes d) {
  return is_or_widens(d[1], d[0]) && is_or_narrows(d[1], d[2]) && d[3] == d[1];
}

bool fits_attention(Op /*op*/, DTypes d) {
  return is_or_widens(d[1], d[0]) && is_or_narrows(d[1], d[2]) && d[3] == d[2] &&
         (d[4] == DType::Bool || is_or_widens(d[1], d[4]));
}

bool fits_quantized_product(Op /*op*/, DTypes d) {
  return d[0] == DType::Float32 && d[1] == kWords && d[2] == d[0] && d[3] == d[0];
}

struct ShaderRow {
  const char* name;
  Family family;
  // The names by which the WGSL knows them, outputs first.
  const char* operands[kMaxOperands];
  int outputs;
  // Its files in kernels/, beyond those that every shader has.
  const char* files;
  // Whether a variant may have this op of the family, and these dtypes.
  bool (*fits)(Op op, DTypes d);
};

// Indexed by Shader.
constexpr ShaderRow kShaders[] = {
    {"copy",
     Family::Copy,
     {"out", "x"},
     1,
     "map cast copy",
     [](Op, DTypes d) { return d[0] != d[1] || d[0] == DType::Bool || d[0] == moved_as(d[0]); }},
    {"arange",
     Family::Arange,
     {"out"},
     1,
     "map cast arange",
     [](Op op, DTypes d) { return is_taken_by(op, d[0]); }},
    {"unary",
     Family::Unary,
     {"out", "x"},
     1,
     "map elementary computed sine unary",
     [](Op op, DTypes d) { return is_taken_by(op, d[0]) && d[1] == d[0]; }},
    {"binary",
     Family::Binary,
     {"out", "a", "b"},
     1,
     "map cast elementary computed division power binary",
     [](Op op, DTypes d) { return is_taken_by(op, d[0]) && d[1] == d[0] && d[2] == d[0]; }},
    // The comparison is an argument, so one op's variants serve them all.
    {"compare",
     Family::Compare,
     {"out", "a", "b"},
     1,
     "map compare",
     [](Op op, DTypes d) {
       return op == Op::Equal && d[0] == DType::Bool && is_taken_by(op, d[1]) && d[2] == d[1];
     }},
    {"where",
     Family::Where,
     {"out", "condition", "a", "b"},
     1,
     "map where",
     [](Op, DTypes d) {
       return d[0] == moved_as(d[0]) && d[1] == DType::Bool && d[2] == d[0] && d[3] == d[0];
     }},
    {"clip",
     Family::Clip,
     {"out", "x", "low", "high"},
     1,
     "map clip",
     [](Op op, DTypes d) {
       return is_taken_by(op, d[0]) && d[1] == d[0] && d[2] == d[0] && d[3] == d[0];
     }},
    {"reduce",
     Family::Reduce,
     {"out", "x", "partials"},
     1,
     "team elementary reduce",
     [](Op op, DTypes d) {
       return is_taken_by(op, d[1]) && d[0] == result_of_reduction(op, d[1]) && d[2] == kWords;
     }},
    {"scan",
     Family::Scan,
     {"out", "totals", "x"},
     2,
     "team scan",
     [](Op op, DTypes d) {
       return is_taken_by(op, d[2]) && d[0] == result_of_sum(d[2]) && d[1] == summed_in(d[2]);
     }},
    {"softmax",
     Family::Rows,
     {"out", "x", "saved"},
     1,
     "team elementary rows softmax",
     [](Op op, DTypes d) {
       return row_shader(op) == Shader::Softmax && is_float(d[0]) && d[1] == d[0] &&
              d[2] == computed_in(d[0]);
     }},
    {"norm",
     Family::Rows,
     {"out", "x", "saved", "weight", "bias"},
     1,
     "team elementary rows norm",
     [](Op op, DTypes d) {
       return row_shader(op) == Shader::Norm && d[1] == d[0] && d[2] == computed_in(d[0]) &&
              is_or_widens(d[0], d[3]) && d[4] == d[3];
     }},
    {"check_indices",
     Family::Take,
     {"result", "indices"},
     1,
     "indices check_indices",
     [](Op, DTypes d) { return d[0] == kWords && is_index(d[1]); }},
    {"take",
     Family::Take,
     {"out", "x", "indices"},
     1,
     "indices take",
     [](Op, DTypes d) { return d[0] == moved_as(d[0]) && d[1] == d[0] && is_index(d[2]); }},
    {"put",
     Family::Put,
     {"out", "x", "indices"},
     1,
     "indices take",
     [](Op, DTypes d) { return d[0] == moved_as(d[0]) && d[1] == d[0] && d[2] == DType::Int64; }},
    // `sort` uses these three too.
    {"sort_runs",
     Family::TopK,
     {"runs", "x"},
     0,
     "candidates sort_runs",
     [](Op, DTypes d) { return d[0] == kWords && is_taken_by(Op::Sort, d[1]); }},
    {"merge_runs",
     Family::TopK,
     {"merged", "left", "right"},
     0,
     "candidates merge_runs",
     [](Op, DTypes d) { return d[0] == kWords && d[1] == kWords && d[2] == kWords; }},
    {"write_top_k",
     Family::TopK,
     {"values", "positions", "runs"},
     2,
     "write_top_k",
     [](Op, DTypes d) {
       return is_taken_by(Op::Sort, d[0]) && d[1] == DType::Int64 && d[2] == kWords;
     }},
    {"tiled_product",
     Family::Matmul,
     {"out", "a", "b", "bias"},
     1,
     "elementary tiles finish product tiled_product",
     fits_product},
    {"vector_product",
     Family::Matmul,
     {"out", "a", "b", "bias"},
     1,
     "team elementary finish product vector_product",
     fits_product},
    {"merge_products",
     Family::Matmul,
     {"out", "partials", "unused", "bias"},
     1,
     "team elementary finish product merge_products",
     [](Op, DTypes d) {
       return is_float(d[0]) && d[1] == computed_in(d[0]) && d[2] == d[0] && d[3] == d[0];
     }},
    {"tiled_attention",
     Family::Attention,
     {"out", "q", "k", "v", "mask"},
     1,
     "team elementary tiles attention scores tiled_attention",
     fits_attention},
    {"decode_attention",
     Family::Attention,
     {"out", "q", "k", "v", "mask"},
     1,
     "team elementary attention scores decode_attention",
     fits_attention},
    {"merge_attention",
     Family::Attention,
     {"out", "partials"},
     1,
     "team elementary attention merge_attention",
     [](Op, DTypes d) { return is_float(d[0]) && d[1] == computed_in(d[0]); }},
    {"rope",
     Family::Rope,
     {"out", "x", "positions", "frequencies"},
     1,
     "elementary sine rope",
     [](Op, DTypes d) {
       return is_float(d[0]) && d[1] == d[0] && d[2] == DType::Int64 && d[3] == DType::Float32;
     }},
    {"quantized_vector",
     Family::QuantizedLinear,
     {"out", "weights", "x", "bias"},
     1,
     "team elementary finish quantized quantized_product quantized_vector",
     fits_quantized_product},
    {"quantized_tiles",
     Family::QuantizedLinear,
     {"out", "weights", "x", "bias"},
     1,
     "elementary tiles finish quantized quantized_product quantized_tiles",
     fits_quantized_product},
    {"dequantize",
     Family::Dequantize,
     {"out", "weights", "rows"},
     1,
     "quantized dequantize",
     [](Op, DTypes d) { return d[0] == DType::Float32 && d[1] == kWords && d[2] == DType::Int64; }},
};
static_assert(std::size(kShaders) == static_cast<size_t>(Shader::Dequantize) + 1);

const ShaderRow& row_of(Shader shader) { return kShaders[static_cast<size_t>(shader)]; }

Shader shader_of(OpTag<Op::Softmax>) { return Shader::Softmax; }
Shader shader_of(OpTag<Op::LogSoftmax>) { return Shader::Softmax; }
Shader shader_of(OpTag<Op::LayerNorm>) { return Shader::Norm; }
Shader shader_of(OpTag<Op::RmsNorm>) { return Shader::Norm; }

std::string file(const std::string& name) {
  const std::string path = "backend/wgpu/kernels/" + name + ".wgsl";
  for (const EmbeddedFile* file = kEmbeddedFiles; file->path != nullptr; ++file) {
    if (path == file->path) return std::string(file->text);
  }
  fail(ErrorKind::Kernel, "the build has no %s", path.c_str());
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

// The bindings and accessors of each operand. `for_inputs` is more that each input gets.
std::string operands_source(const Variant& variant, const std::string& for_inputs) {
  const ShaderRow& row = row_of(variant.shader);
  std::string source;
  // Binding 0 has the parameters.
  int binding = 1;
  for (int number = 0; number < operand_count(variant.shader); ++number) {
    const bool is_output = number < row.outputs;
    const DType dtype = variant.dtypes[number];
    std::string text = file("operand") + (is_output ? file("output") : for_inputs);
    fill_in(text, "$NAME", row.operands[number]);
    fill_in(text, "$NUMBER", std::to_string(number));
    fill_in(text, "$BINDING", std::to_string(binding));
    fill_in(text, "$SIZE", std::to_string(itemsize_of(dtype)));
    fill_in(text, "$DTYPE", std::to_string(static_cast<int>(dtype)) + "u");
    source += text;
    binding += is_output ? 2 : 1;
  }
  return source;
}

}  // namespace

int operand_count(Shader shader) {
  const auto& names = row_of(shader).operands;
  return static_cast<int>(std::find(std::begin(names), std::end(names), nullptr) - names);
}

int output_count(Shader shader) { return row_of(shader).outputs; }

DType moved_as(DType dtype) {
  const int size = itemsize_of(dtype);
  return size == 1   ? DType::UInt8
         : size == 2 ? DType::BFloat16
         : size == 4 ? DType::Int32
                     : DType::Int64;
}

Shader row_shader(Op op) {
  return with_op<Family::Rows, float>(op, [](auto tag) { return shader_of(tag); });
}

uint64_t Variant::key() const {
  uint64_t key = static_cast<uint64_t>(shader) << 8 | static_cast<uint64_t>(op);
  for (const DType dtype : dtypes) key = key << 8 | static_cast<uint64_t>(dtype);
  return key;
}

std::string Variant::name() const {
  std::string name = std::string(row_of(shader).name) + "_" + row_of(op).value;
  for (int index = 0; index < operand_count(shader); ++index) {
    name += std::string("_") + row_of(dtypes[index]).suffix;
  }
  return name;
}

bool Variant::is_listed() const {
  return family_of(op) == row_of(shader).family && row_of(shader).fits(op, dtypes);
}

bool Variant::uses_float64() const {
  return std::find(std::begin(dtypes), std::end(dtypes), DType::Float64) != std::end(dtypes);
}

std::string Variant::source(int subgroup) const {
  const ShaderRow& row = row_of(shader);
  // Casts and top_k treat a float64 as bits, beside operands that may be float32.
  const bool wide = uses_float64() && row.family != Family::Copy && row.family != Family::TopK;
  std::string source =
      file(wide ? "float64" : "float32") + file("common") + file("u64") + file("dtypes");
  std::string for_inputs;
  std::istringstream names(row.files);
  for (std::string name; names >> name;) {
    source += file(name);
    if (name == "tiles") for_inputs = file("fetch");
    if (name == "map") for_inputs = file("input");
    if (name == "team")
      source += constant("SUBGROUP", subgroup) + file(subgroup > 1 ? "subgroups" : "no_subgroups");
    if (name == "elementary") source += wide ? polynomials<double>() : polynomials<float>();
    if (name == "reduce") {
      source += constant("COMBINE", reduction_of(op).combine) +
                constant("OUTCOME", reduction_of(op).outcome);
    }
  }
  fill_in(source, "$OP", row_of(op).value);
  fill_in(source, "$KIND", is_float(dtypes[0]) ? "real" : "integer");
  return source + operands_source(*this, for_inputs);
}

std::vector<Variant> all_variants() {
  constexpr int kCount = std::size(kDTypes);
  std::vector<Variant> variants;
  for (size_t shader = 0; shader < std::size(kShaders); ++shader) {
    const int operands = operand_count(static_cast<Shader>(shader));
    int choices = 1;
    for (int index = 0; index < operands; ++index) choices *= kCount;
    for (size_t op = 0; op < std::size(kOps); ++op) {
      for (int choice = 0; choice < choices && kFamilies[op] == kShaders[shader].family; ++choice) {
        Variant variant{static_cast<Shader>(shader), static_cast<Op>(op), {}};
        for (int index = 0, rest = choice; index < operands; ++index, rest /= kCount) {
          variant.dtypes[index] = static_cast<DType>(rest % kCount);
        }
        if (variant.is_listed()) variants.push_back(variant);
      }
    }
  }
  return variants;
}

}  // namespace anydevice::wgpu
