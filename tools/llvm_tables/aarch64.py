"""Puts the AArch64 tables together."""
import re

import bolt
from aarch64_fields import Column
from aarch64_survey import Samples, Survey, encoded
from aarch64_syntax import as_listed, as_printed
from mc import Target
from model import Instruction, Opcode, Operand, Tables, constant

BUCKET_BITS = 11

# The opcodes whose widest immediate is more than a number.
ROLES = {"TARGET": r"B|BL|BC?cc|[CT]BN?Z[WX]|CB[BH]?(EQ|NE|GT|GE|LT|HI|HS|LO)[WX]r[ri]",
         "ADDRESS": r"ADR|(LDR.|LDRSW|PRFM)l|(AUTI|RETA)[AB]SPPCi",
         "IMMEDIATE": r"ADRP|(LDR|STR|PRFM)\w*ui|(ADD|SUB)S?[WX]ri|MOV[ZNK][WX]i"}
TEXT_ROLES = {"TARGET": f"{ROLES['TARGET']}|{ROLES['ADDRESS']}", "PAGE": "ADRP",
              "BITMASK": r"(ANDS?|ORR|EOR)[WX]ri|(AND|ORR|EOR|DUPM)_ZI"}


def operand_columns(samples: Samples) -> list[Column]:
    return [dict(zip(samples, values))
            for values in zip(*(sample.operands for sample in samples.values()), strict=True)]


def width(operand: Operand) -> int:
    return sum(field.width for field, _ in operand.terms)


def with_role(name: str, operands: list[Operand], roles: dict[str, str]) -> tuple[Operand, ...]:
    for role, names in roles.items():
        if re.fullmatch(names, name):
            widest = max(operands, key=width)
            operands[operands.index(widest)] = widest._replace(role=role)
    return tuple(operands)


def refers(operand: Operand) -> bool:
    return operand.role in ("TARGET", "ADDRESS")


def harmless(operands: tuple[Operand, ...], samples: Samples) -> Instruction:
    """A sample, which if it refers to an address then refers to the next instruction."""
    word, sample = next(iter(samples.items()))
    step = 4 if sample.name == "ADR" else 1
    for operand in filter(refers, operands):
        for field, weight in operand.terms:
            word = word & ~field.bits | (weight == step) << field.shift
    return sample._replace(code=encoded(word))


def learn_syntax(survey: Survey, mnemonics: dict[str, str]) -> dict[str, tuple[Operand, ...]]:
    """The pieces of each opcode's text. An empty first one stands for its mnemonic."""
    is_special = re.compile(f"{TEXT_ROLES['PAGE']}|{TEXT_ROLES['BITMASK']}").fullmatch
    pieces = survey.explain([name for name in survey.samples if not is_special(name)], as_printed)
    for name, found in pieces.items():
        if found[0] == constant(mnemonics[name]):
            found[0] = constant("")
    for name, found in survey.explain(sorted(survey.samples.keys() - pieces), as_listed).items():
        pieces[name] = [constant(""), *found]
    return {name: with_role(name, found, TEXT_ROLES) for name, found in pieces.items()}


def learn(version: int) -> Tables:
    target = Target(version, "aarch64", ("-mattr=+all", "-M", "no-aliases"), ".inst", 4,
                    jump=encoded(0x14000001), nop=encoded(0xd503201f), ret=encoded(0xd65f03c0))
    survey = Survey(target)
    survey.find_opcodes()
    names = sorted(survey.samples)
    operands = {name: with_role(name, found, ROLES)
                for name, found in survey.explain(names, operand_columns).items()}
    if unexplained := survey.samples.keys() - operands:
        raise RuntimeError(f"nothing explains the operands of {unexplained}")

    mnemonics = bolt.learn_mnemonics(target, [harmless(operands[name], survey.samples[name])
                                              for name in names])
    mnemonics["B"] = "b"  # BOLT hashes it only as a tail call
    registers = bolt.learn_registers(target, (sample for name in names
                                              if not any(map(refers, operands[name]))
                                              for sample in survey.samples[name].values()))
    syntax = learn_syntax(survey, mnemonics)
    survey.check_patterns()
    keys = {Opcode(name, operands[name], syntax=syntax[name]): [survey.pattern(name)]
            for name in names}
    return Tables("aarch64", BUCKET_BITS, keys, mnemonics, registers)
