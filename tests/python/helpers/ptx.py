"""Translates PTX into C++ that the stand-in driver runs.

Each register becomes a variable, and each instruction a statement that calls the stand-in's ptx.h.
Whatever is not known here is refused, so that nothing is run with a guessed meaning.
"""

import re
from dataclasses import dataclass

from ptx_instructions import INSTRUCTIONS, TYPES, UnknownPtxError

SPECIAL_REGISTERS = {"%tid.x": "threadIdx.x", "%ntid.x": "blockDim.x"}
SPECIAL_REGISTERS |= {"%ctaid.x": "blockIdx.x", "%nctaid.x": "gridDim.x"}

# Comments, debugging information, and directives that do not change what a kernel computes.
IGNORED = r"""(?mx) //.* | \.section\s+\S+\s*\{[^}]*\} | \.pragma\s+"nounroll";
    | ^\s*\.(loc|file|version|target|address_size\ 64|maxntid|reqntid|minnctapersm)\b.*"""
FUNCTION = r"(?:\.visible )?\.(entry|func) (?:\((.*?)\) ?)?([\w$]+) ?\((.*?)\) ?([{;])"
VARIABLE = (
    r"(\.extern )?\.(global|shared|local|param) (?:\.align (\d+) )?\.(\w+) "
    r"(?:\.ptr \.global \.align \d+ )?([\w$]+)(?:\[(\d*)\])?(?: = \{?(.*?)\}?)?"
)
# A function's head, a brace, a label, or anything else up to its semicolon.
STATEMENT = re.compile(rf" ?({FUNCTION}|[{{}}]|[\w$]+:(?!:)|[^;]+;)")


def size_of(kind):
    return int(re.search(r"\d+", kind)[0]) // 8


def identifier(name):
    return name.replace("%", "r_").replace("$", "_")


def converted(value, source, target):
    """An integer is extended or cut to fit. Between floats and integers the bits stay."""
    if TYPES[source] == TYPES[target]:
        return value
    if {source, target} & {"f32", "f64"}:
        return f"bits_as<{TYPES[target]}>({value})"
    return f"{TYPES[target]}({value})"


@dataclass
class Variable:
    space: str
    alignment: int
    kind: str
    name: str
    # None for dynamic shared memory, whose size the launch gives.
    count: int | None
    values: list[str]

    @classmethod
    def parse(cls, text):
        if not (match := re.fullmatch(VARIABLE, text.strip())):
            raise UnknownPtxError("this kind of declaration is not known")
        extern, space, alignment, kind, name, count, values = match.groups()
        count = None if extern else int(count or 1)
        values = values.split(", ") if values else []
        return cls(space, int(alignment or size_of(kind)), kind, name, count, values)


class Translator:
    """Knows what has been declared so far. The instructions reach their operands through it."""

    def __init__(self):
        self.registers = {}
        self.variables = {}
        self.depth = 0
        # What follows the function that is open.
        self.ending = ""

    def read(self, operand, kind):
        """An expression for the value of a register, a literal or a variable's address."""
        if operand in self.registers:
            return converted(identifier(operand), self.registers[operand], kind)
        if operand in SPECIAL_REGISTERS:
            return converted(SPECIAL_REGISTERS[operand], "u32", kind)
        if variable := self.variables.get(operand):
            to_address = "to_shared" if variable.space == "shared" else "u64"
            return converted(f"{to_address}({identifier(operand)})", "u64", kind)
        if match := re.fullmatch(r"0[fF](\w{8})|0[dD](\w{16})", operand):
            source = "u32" if match[1] else "u64"
            return converted(f"{source}(0x{operand[2:]}ULL)", source, kind)
        if re.fullmatch(r"-?(0x[\da-fA-F]+|\d+)U?", operand) and kind not in ("f32", "f64"):
            return f"{TYPES[kind]}({operand.rstrip('U')}ULL)"
        raise UnknownPtxError(f"the operand {operand} is not known")

    def write(self, register, kind, value):
        """A statement that gives a register a value of that kind."""
        if register not in self.registers:
            raise UnknownPtxError(f"{register} is not a register")
        value = converted(f"{TYPES[kind]}({value})", kind, self.registers[register])
        return f"{identifier(register)} = {value};"

    def address(self, operand, space):
        """The host's address for `[base+offset]` in a state space."""
        base, _, offset = operand.strip("[]").partition("+")
        address = f"{self.read(base, 'u64')} + {offset or 0}"
        return f"from_shared({address})" if space == "shared" else address

    def statement(self, text):
        if match := re.fullmatch(FUNCTION, text):
            return self.function(*match.groups())
        if text in ("{", "}"):
            self.depth += 1 if text == "{" else -1
            return text + (self.ending if self.depth == 0 else "")
        if text.endswith(":"):
            return f"{identifier(text)};"
        text = text.removesuffix(";").strip()
        if text.startswith(".reg "):
            return self.declare_registers(text)
        return self.declare(Variable.parse(text)) if text[0] == "." else self.instruction(text)

    def function(self, sort, result, name, parameters, opening):
        """Each parameter, and the result, is a pointer to its bytes."""
        declared = [Variable.parse(text) for text in [result, *parameters.split(",")] if text]
        self.variables |= {variable.name: variable for variable in declared}
        self.depth = int(opening == "{")
        self.ending = ""
        if sort == "func":
            pointers = ", ".join(f"void* {identifier(variable.name)}" for variable in declared)
            body = "{ Carry carry;" if opening == "{" else ";"
            return f"static void {identifier(name)}({pointers}) {body}"
        lines = [f"static void run_{name}(const char* arguments) {{"]
        lines.append("Carry carry; AsyncCopies copies;")
        size = 0
        for variable in declared:
            size += -size % variable.alignment
            lines.append(f"const char* {identifier(variable.name)} = arguments + {size};")
            size += variable.count * size_of(variable.kind)
        self.ending = f'\nextern "C" const Kernel standin_{name}{{run_{name}, {size}}};'
        return "\n".join(lines)

    def declare_registers(self, text):
        _, kind, declared = text.split(" ", 2)
        names = declared.replace(" ", "").split(",")
        if match := re.fullmatch(r"(\S+)<(\d+)>", declared):
            names = [f"{match[1]}{number}" for number in range(int(match[2]))]
        self.registers |= dict.fromkeys(names, kind[1:])
        return f"{TYPES[kind[1:]]} {', '.join(map(identifier, names))};"

    def declare(self, variable):
        self.variables[variable.name] = variable
        name = identifier(variable.name)
        if variable.count is None:
            return f"static u8* const {name} = dynamic_shared;"
        # Blocks run one at a time, so they can all have the same shared memory.
        storage = "static " if variable.space in ("global", "shared") else ""
        values = ", ".join(self.read(value, variable.kind) for value in variable.values)
        array = f"{TYPES[variable.kind]} {name}[{variable.count}]"
        return f"alignas({variable.alignment}) {storage}{array}{f' = {{{values}}}' * bool(values)};"

    def instruction(self, text):
        negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(\S+) )?(\S+)(.*)", text).groups()
        operands = re.findall(r"\{.*?\}|\(.*?\)|[^,]+", rest.replace(" ", ""))
        operands = [text[1:-1].split(",") if text[0] in "{(" else text for text in operands]
        for pattern, translate in INSTRUCTIONS.get(opcode.partition(".")[0], []):
            if match := pattern.fullmatch(opcode):
                code = translate(self, *match.groups(), *operands)
                return f"if ({negated}{self.read(guard, 'pred')}) {{ {code} }}" if guard else code
        raise UnknownPtxError(f"the instruction {opcode} is not known")


def translate(ptx):
    """The C++ of a module. For each kernel it exports a `Kernel` of the stand-in's threads.h."""
    text = " ".join(re.sub(IGNORED, "", ptx).split())
    translator, lines, position = Translator(), [], 0
    while position < len(text):
        if not (match := STATEMENT.match(text, position)):
            raise UnknownPtxError(f"the PTX ends within `{text[position:][:80]}`")
        try:
            lines.append(translator.statement(match[1]))
        except UnknownPtxError as error:
            raise UnknownPtxError(f"{error}, in `{match[1]}`") from None
        position = match.end()
    return "\n".join(['#include "ptx.h"', "namespace standin::ptx {", *lines, "}\n"])
