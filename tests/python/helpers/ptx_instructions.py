"""The PTX instructions that ptx.py knows, each with the C++ that it becomes.

A pattern matches a whole opcode, so an unknown modifier is refused too. Its function gets the
translator, the pattern's groups, and then the operands; a vector of operands is a list.
"""

import re

TYPES = {f"{sort}{bits}": f"{sort}{bits}" for sort in "us" for bits in (8, 16, 32, 64)}
TYPES |= {f"b{bits}": f"u{bits}" for bits in (8, 16, 32, 64)}
TYPES |= {"f16": "u16", "f32": "f32", "f64": "f64", "pred": "bool"}

INTEGER = r"([us](?:8|16|32|64))"
BITS = r"(b(?:16|32|64)|pred)"
FLOAT = r"(f32|f64)"
ANY = r"([usb](?:8|16|32|64)|f32|f64|pred)"

# By the first word of the opcode.
INSTRUCTIONS = {}


class UnknownPtxError(Exception):
    pass


def instruction(pattern):
    """`pattern` is a regular expression, but its dots are only dots."""

    def register(translate):
        compiled = re.compile(pattern.replace(".", r"\."))
        for word in re.match(r"\(?([\w|]+)", pattern)[1].split("|"):
            INSTRUCTIONS.setdefault(word, []).append((compiled, translate))
        return translate

    return register


def formula(pattern, text):
    """An instruction whose operands and result all have the type that ends its opcode."""

    @instruction(pattern)
    def translate(t, kind, result, *operands):
        return t.write(result, kind, text.format(*(t.read(x, kind) for x in operands)))


def listed(operand):
    return operand if isinstance(operand, list) else [operand]


def read_all(t, operands, kind):
    return ", ".join(t.read(operand, kind) for operand in operands)


def write_all(t, results, kind, array):
    """Gives each of several registers its element of `array`."""
    writes = (t.write(result, kind, f"all[{i}]") for i, result in enumerate(listed(results)))
    return f"{{ const auto all = {array}; {' '.join(writes)} }}"


# Arithmetic and logic.

for name, symbol in {"add": "+", "sub": "-"}.items():
    formula(f"{name}.{INTEGER}", f"{{}} {symbol} {{}}")
for name, symbol in {"add": "+", "sub": "-", "mul": "*"}.items():
    formula(f"{name}(?:.rn)?.{FLOAT}", f"{{}} {symbol} {{}}")
for name, symbol in {"and": "&", "or": "|", "xor": "^"}.items():
    formula(f"{name}.{BITS}", f"{{}} {symbol} {{}}")
formula("not.(pred)", "!{}")
formula(f"not.{BITS}", "~{}")
formula(f"neg.{ANY}", "-{}")
formula(f"abs.{ANY}", "std::abs({})")
formula(f"min.{INTEGER}", "std::min({}, {})")
formula(f"max.{INTEGER}", "std::max({}, {})")
formula(f"mul.lo.{INTEGER}", "{} * {}")
formula(f"mul.hi.{INTEGER}", "high_half({}, {})")
formula(f"mad.lo.{INTEGER}", "{} * {} + {}")
formula(f"div.{INTEGER}", "quotient({}, {})")
formula(f"rem.{INTEGER}", "remainder_of({}, {})")
formula(f"min.{FLOAT}", "float_min({}, {})")
formula(f"max.{FLOAT}", "float_max({}, {})")
formula(f"fma.rn.{FLOAT}", "std::fma({}, {}, {})")
formula(f"fma.rm.{FLOAT}", "directed_fma(_MM_ROUND_DOWN, {}, {}, {})")
formula(f"fma.rz.{FLOAT}", "directed_fma(_MM_ROUND_TOWARD_ZERO, {}, {}, {})")
formula(f"div.(?:rn|approx).{FLOAT}", "{} / {}")
formula(f"rcp.rn.{FLOAT}", "1 / {}")
formula(f"sqrt.rn.{FLOAT}", "std::sqrt({})")
formula(f"rcp.approx.ftz.{FLOAT}", "rough_reciprocal({})")
formula("ex2.approx.ftz.(f32)", "flushed(std::exp2({}))")
formula("ex2.approx.(f32)", "std::exp2({})")
formula("lg2.approx.(f32)", "std::log2({})")
formula("rsqrt.approx.ftz.(f32)", "1 / std::sqrt(flushed({}))")
formula("rsqrt.approx.ftz.(f64)", "rough_reciprocal(std::sqrt({}))")
formula("add.rz.(f32)", "directed_fma(_MM_ROUND_TOWARD_ZERO, {}, 1.0F, {})")
formula("mul.rz.(f32)", "directed_fma(_MM_ROUND_TOWARD_ZERO, {}, {}, -0.0F)")
formula("dp4a.u32.(s32)", "add_byte_products<u8, s8>({}, {}, {})")
formula("dp4a.(s32).u32", "add_byte_products<s8, u8>({}, {}, {})")
formula("prmt.(b32)", "permute_bytes({}, {}, {})")


@instruction(f"(mul|mad).wide.{INTEGER}")
def wide_product(t, _name, kind, result, a, b, addend="0"):
    wide = f"{kind[0]}{2 * int(kind[1:])}"
    product = f"{wide}({t.read(a, kind)}) * {t.read(b, kind)}"
    return t.write(result, wide, f"{product} + {t.read(addend, wide)}")


@instruction("(add|addc|sub|subc|mad|madc).(?:(lo|hi).)?(cc.)?(u32|u64|s32|s64)")
def with_carry(t, name, half, sets_carry, kind, result, *operands):
    *factors, last = (t.read(operand, f"u{kind[1:]}") for operand in operands)
    if half == "hi" and kind[0] == "s":
        raise UnknownPtxError("a signed product with a carry is not known")
    first = {None: "{}", "lo": "{} * {}", "hi": "high_half({}, {})"}[half].format(*factors)
    method = "subtract" if name.startswith("sub") else "add"
    flags = f"{int(name.endswith('c'))}, {int(bool(sets_carry))}"
    return t.write(result, kind, f"carry.{method}({first}, {last}, {flags})")


@instruction(f"(shl|shr).{ANY}")
def shift(t, name, kind, result, value, distance):
    return t.write(result, kind, f"{name}({t.read(value, kind)}, {t.read(distance, 'u32')})")


@instruction("clz.(b32|b64)")
def leading_zeros(t, kind, result, value):
    return t.write(result, "u32", f"leading_zeros({t.read(value, kind)})")


@instruction("bfi.(b32|b64)")
def insert_bits(t, kind, result, field, value, *place):
    arguments = f"{read_all(t, [field, value], kind)}, {read_all(t, place, 'u32')}"
    return t.write(result, kind, f"insert_bits({arguments})")


@instruction("bfe.(u32|s32|u64)")
def extract_bits(t, kind, result, value, *place):
    arguments = f"{t.read(value, kind)}, {read_all(t, place, 'u32')}"
    return t.write(result, kind, f"extract_bits({arguments})")


# The forms that end in u also hold if either side is NaN.
COMPARISONS = {"eq": "{} == {}", "ne": "{0} < {1} || {0} > {1}", "neu": "{} != {}"}
COMPARISONS |= {"lt": "{} < {}", "le": "{} <= {}", "gt": "{} > {}", "ge": "{} >= {}"}
COMPARISONS |= {"ltu": "!({} >= {})", "leu": "!({} > {})", "gtu": "!({} <= {})"}
COMPARISONS |= {"geu": "!({} < {})", "equ": "!({0} < {1} || {0} > {1})"}
COMPARISONS |= {"nan": "std::isunordered({}, {})", "num": "!std::isunordered({}, {})"}


@instruction(f"setp.({'|'.join(COMPARISONS)}).{ANY}")
def compare(t, how, kind, result, a, b):
    return t.write(result, "pred", COMPARISONS[how].format(t.read(a, kind), t.read(b, kind)))


@instruction(f"selp.{ANY}")
def select(t, kind, result, a, b, condition):
    chosen = f"{t.read(condition, 'pred')} ? {t.read(a, kind)} : {t.read(b, kind)}"
    return t.write(result, kind, chosen)


# Moves and conversions.


@instruction(f"mov.{ANY}")
def move(t, kind, result, source):
    if isinstance(source, list):
        part = f"u{int(kind[1:]) // len(source)}"
        parts = f"std::array{{{read_all(t, source, part)}}}"
        return t.write(result, kind, f"bits_as<{TYPES[kind]}>({parts})")
    if isinstance(result, list):
        part = f"u{int(kind[1:]) // len(result)}"
        parts = f"bits_as<std::array<{part}, {len(result)}>>({t.read(source, kind)})"
        return write_all(t, result, part, parts)
    return t.write(result, kind, t.read(source, kind))


@instruction(f"cvt.{INTEGER}.{INTEGER}")
@instruction(f"cvt.rn.{FLOAT}.{INTEGER}")
@instruction("cvt.rn.(f32).(f64)")
@instruction("cvt.(f64).(f32)")
def convert(t, to, source, result, value):
    return t.write(result, to, t.read(value, source))


ROUNDINGS = {"rni": "nearbyint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@instruction(f"cvt.({'|'.join(ROUNDINGS)}).{ANY}.{FLOAT}")
def round_to_integer(t, how, to, source, result, value):
    whole = f"std::{ROUNDINGS[how]}({t.read(value, source)})"
    return t.write(result, to, whole if to == source else f"saturated<{to}>({whole})")


formula("cvt.sat.f32.(f32)", "within_zero_and_one({})")


@instruction("cvt.f32.f16")
def from_half(t, result, value):
    return t.write(result, "f32", f"from_f16({t.read(value, 'b16')})")


@instruction("cvt.rn.(f16|bf16).f32")
def to_half(t, to, result, value):
    return t.write(result, "b16", f"to_{to}({t.read(value, 'f32')})")


@instruction("cvt.rn.(f16|bf16)x2.f32")
def to_two_halves(t, to, result, high, low):
    high, low = (f"u32(to_{to}({t.read(value, 'f32')}))" for value in (high, low))
    return t.write(result, "b32", f"{high} << 16 | {low}")


# Memory. Only shared addresses differ from the host's.

formula("cvta(?:.to)?.(?:global|local).(u64)", "{}")
formula("cvta.shared.(u64)", "from_shared({})")
formula("cvta.to.shared.(u64)", "to_shared(reinterpret_cast<void*>({}))")

ACCESS = f"(?:.volatile)?(?:.(global|shared|local|param))?(?:.nc)?(?:.v[24])?.{ANY}"


@instruction(f"ld{ACCESS}")
def load(t, space, kind, results, address):
    results = listed(results)
    first = f"aligned<{TYPES[kind]}, {len(results)}>({t.address(address, space)})"
    return write_all(t, results, kind, first)


@instruction(f"st{ACCESS}")
def store(t, space, kind, address, values):
    values = listed(values)
    first = f"aligned<{TYPES[kind]}, {len(values)}>({t.address(address, space)})"
    stores = (f"all[{i}] = {t.read(value, kind)};" for i, value in enumerate(values))
    return f"{{ const auto all = {first}; {' '.join(stores)} }}"


@instruction("atom.(global|shared).(add|min).(u32|u64)")
def atomic(t, space, how, kind, result, address, value):
    place = f"aligned<{kind}, 1>({t.address(address, space)})"
    return t.write(result, kind, f"atomic_{how}({place}, {t.read(value, kind)})")


@instruction("cp.async.cg.shared.global")
def start_copy(t, to, source, size, given="16"):
    if int(size, 0) != 16:
        raise UnknownPtxError("only copies of 16 bytes are known")
    addresses = f"{t.address(to, 'shared')}, {t.address(source, 'global')}"
    return f"copies.start({addresses}, {t.read(given, 'u32')});"


@instruction("cp.async.commit_group")
def commit_copies(_t):
    return "copies.commit();"


@instruction("cp.async.wait_group")
def wait_for_copies(_t, left):
    return f"copies.wait({int(left)});"


# Whole warps.


@instruction("shfl.sync.bfly.b32")
def shuffle(t, result, value, distance, last_lane, mask):
    whole = f"require({t.read(mask, 'u32')} == ~0U && {t.read(last_lane, 'u32')} == 31);"
    word = f"shuffle({t.read(value, 'b32')}, threadIdx.x ^ {t.read(distance, 'u32')})"
    # A second result says whether that lane exists.
    result, _, exists = result.partition("|")
    return whole + t.write(result, "b32", word) + (t.write(exists, "pred", 1) if exists else "")


@instruction("bar.warp.sync")
def warp_barrier(t, mask):
    return f"require({t.read(mask, 'u32')} == ~0U); warp_barrier();"


@instruction("ldmatrix.sync.aligned.m8n8.x4(.trans)?.shared.b16")
def load_matrices(t, transposed, results, address):
    row = f"*aligned<MatrixRow, 1>({t.address(address, 'shared')})"
    return write_all(t, results, "b32", f"load_matrices({row}, {int(bool(transposed))})")


@instruction(r"mma.sync.aligned.m16n8k16.row.col.f32.(f16|bf16).\1.f32")
def multiply_matrices(t, half, results, a, b, c):
    operands = ", ".join(
        f"{{{read_all(t, *pair)}}}" for pair in [(a, "b32"), (b, "b32"), (c, "f32")]
    )
    return write_all(t, results, "f32", f"multiply_matrices(from_{half}, {operands})")


@instruction("mma.sync.aligned.m16n8k32.row.col(?:.satfinite)?.s32.s8.s8.s32")
def multiply_bytes(t, results, a, b, c):
    operands = ", ".join(f"{{{read_all(t, registers, 'b32')}}}" for registers in (a, b, c))
    return write_all(t, results, "b32", f"multiply_bytes({operands})")


# Control.


@instruction("bar.sync")
def barrier(_t, number):
    if number != "0":
        raise UnknownPtxError("only barrier 0 is known")
    return "barrier();"


@instruction("bar.red.or.pred")
def barrier_with_vote(t, result, number, vote):
    if number != "0":
        raise UnknownPtxError("only barrier 0 is known")
    return t.write(result, "pred", f"barrier_or({t.read(vote, 'pred')})")


@instruction("bra(?:.uni)?")
def branch(_t, label):
    return f"goto {label.replace('$', '_')};"


@instruction("call.uni")
def call(_t, results, function, arguments):
    return f"{function}({', '.join([*results, *arguments])});"


@instruction("ret")
def leave(_t):
    return "return;"


@instruction("trap")
def trap(_t):
    return "require(false);"
