"""Programs written as statements with known counts, so that every version has its true profile."""
import collections
import re
from pathlib import Path

from harness import assemble, hotweld
from synthetic import disassemble

Work = collections.namedtuple("Work", "seed")
Call = collections.namedtuple("Call", "callee")
Loop = collections.namedtuple("Loop", "seed turns body")
# The body runs `share` of the time. A far one lies behind the function's end.
If = collections.namedtuple("If", "seed share body is_far", defaults=[False])

Cpu = collections.namedtuple("Cpu", "compiler work compare branches jump call")
X86_64 = Cpu("gcc", [f"{op}{size} ${{}}, {register}" for op in "add sub and or xor rol sar".split()
                     for size, register in (("l", "%ebx"), ("q", "%rcx"))],
             "cmpl ${}, %edi", ("je", "jne"), "jmp", "call")
AARCH64 = Cpu("aarch64-linux-gnu-gcc",
              [f"{op} x1, x2, x3, lsl {{}}"
               for op in "add sub and orr eor bic orn eon adds".split()],
              "cmp x0, {}", ("b.eq", "b.ne"), "b", "bl")


class Release:
    """Builds `functions`, a dict of statement lists. `main` runs `runs` times."""

    def __init__(self, name, functions, cpu=X86_64, runs=1000):
        self.cpu, self.text, self.counts, self.taken, self.labels = cpu, [], [], [], {}
        self.entries = collections.Counter(main=runs)
        for function, body in functions.items():  # callers come first
            self.far = []
            self.text.append(f"func {function}")
            self.labels[function] = len(self.counts)
            self.statements(body, self.entries[function])
            self.insn("ret", self.entries[function], onward=0)
            for label, back, statements, count in self.far:
                self.label(label)
                self.statements(statements, count)
                self.branch(cpu.jump, back, count, count)
            self.text.append(f"end {function}")
        self.binary = assemble(name, "\n".join(self.text), compiler=cpu.compiler)
        self.addresses = [insn.address for insns in disassemble(self.binary)[1:] for insn in insns]
        self.preagg, self.fdata, self.yaml = f"{name}.preagg", f"{name}.fdata", f"{name}.yaml"
        self.write_traces(runs)
        hotweld("convert", self.binary, "-p", self.preagg, "-o", self.fdata, "-w", self.yaml)

    def insn(self, text, count, onward=None):
        self.text.append(text)
        self.counts.append((count, count if onward is None else onward))

    def label(self, name):
        self.text.append(f"{name}:")
        self.labels[name] = len(self.counts)

    def branch(self, mnemonic, target, count, taken):
        self.taken.append((len(self.counts), target, taken))
        self.insn(f"{mnemonic} {target}", count, count - taken * (mnemonic != self.cpu.call))

    def work(self, seed, count):
        for step in range(1, 2 + seed % 4):
            choice = (seed * step + seed // 7) % len(self.cpu.work)
            self.insn(self.cpu.work[choice].format(2 + seed % 29), count)

    def statements(self, statements, count):
        for item in statements:
            here, there = f".La{len(self.text)}", f".Lb{len(self.text)}"
            if isinstance(item, Work):
                self.work(item.seed, count)
            elif isinstance(item, Call):
                self.entries[item.callee] += count
                self.branch(self.cpu.call, item.callee, count, count)
            elif isinstance(item, Loop):
                turns = count * item.turns
                self.label(here)
                self.statements([Work(item.seed), *item.body], turns)
                self.branch(self.cpu.branches[1], here, turns, turns - count)
            else:
                inside = round(count * item.share)
                self.insn(self.cpu.compare.format(item.seed % 100), count)
                if item.is_far:
                    self.branch(self.cpu.branches[1], there, count, inside)
                    self.far.append((there, here, [Work(item.seed), *item.body], inside))
                else:
                    self.branch(self.cpu.branches[0], here, count, count - inside)
                    self.statements([Work(item.seed), *item.body], inside)
                self.label(here)

    def write_traces(self, runs):
        at = self.addresses
        records = [f"B X:0 {at[self.labels['main']]:x} {runs} 0"]
        records += [f"F {at[i]:x} {at[i + 1]:x} {onward}"
                    for i, (_, onward) in enumerate(self.counts) if onward]
        records += [f"B {at[i]:x} {at[self.labels[target]]:x} {count} 0"
                    for i, target, count in self.taken if count]
        Path(self.preagg).write_text("\n".join(records) + "\n")

    def sample(self, rng, count, path="samples.preagg"):
        """Plain samples, as if every instruction took as long as any other."""
        hits = rng.choices(self.addresses, [runs for runs, _ in self.counts], k=count)
        Path(path).write_text("".join(f"S {address:x} 1\n" for address in hits))
        return path


def random_statements(rng, count, depth=2):
    def statement():
        seed, kind = rng.randrange(1000), rng.random()
        body = random_statements(rng, rng.randrange(3), depth - 1) if depth else []
        if kind < 0.15:
            return Loop(seed, rng.randint(2, 5), body)
        return If(seed, rng.choice([0, 0.1, 0.5, 0.8, 1]), body, rng.random() < 0.2)
    return [item for _ in range(count) for item in (statement(), Work(rng.randrange(1000)))]


def edited(rng, statements, rate):
    """The next version: other instructions, new checks that never fire, and another layout."""
    result = []
    for item in statements:
        if not isinstance(item, (Work, Call)):
            item = item._replace(body=edited(rng, item.body, rate))
        if isinstance(item, If) and rng.random() < rate / 3:
            item = item._replace(is_far=not item.is_far)
        if isinstance(item, Work) and rng.random() < rate:
            item = Work(rng.randrange(1000))
        if rng.random() < rate / 3:
            result.append(If(rng.randrange(1000), 0, [], True))
        result.append(item)
    return result


Block = collections.namedtuple("Block", "function id entered calls successors")


def blocks(path):
    """Reads only the counts, which for large functions is much faster than a YAML parser."""
    for function in Path(path).read_text().split("\n  - name:")[1:]:
        head, *items = function.split("\n      - bid:")
        for item in items:
            entered = re.search(r"exec: +(\d+)", item)
            yield Block(head.split()[0], int(item.split()[0]), int(entered[1]) if entered else 0,
                        [int(count) for count in re.findall(r"fid: \d+, cnt: (\d+)", item)],
                        [(int(target), int(count))
                         for target, count in re.findall(r"bid: (\d+), cnt: (\d+)", item)])


def edges(path):
    return collections.Counter({(block.function, block.id, target): count for block in blocks(path)
                                for target, count in block.successors if count})


def edge_overlap(first, second):
    a, b = edges(first), edges(second)
    a_total, b_total = a.total(), b.total()
    return sum(min(a[key] / a_total, b[key] / b_total) for key in a)


def assert_conserved(path):
    inflow = collections.Counter()
    for (function, _, target), count in edges(path).items():
        inflow[function, target] += count
    for block in blocks(path):
        outflow = [sum(count for _, count in block.successors)] if block.successors else []
        assert {*block.calls, *outflow} <= {block.entered + inflow[block.function, block.id]}, block
