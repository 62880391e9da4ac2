# SPDX-License-Identifier: GPL-2.0
"""Turns the hooks listed in DIR/reached into the driver's lines that ran, by file.

The compiler leaves the hook out of a block whose running follows from others'. So an instruction
has run if it lies on every path to a hook that was passed, or on every path from one.
"""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import networkx

HOOK = "__sanitizer_cov_trace_pc"
MAP_SIZE = 4 << 20
EXIT = -1
# An address, a mnemonic, what may be a target, and the symbol of a relocation.
INSTRUCTION = re.compile(
    r"^ *([0-9a-f]+):\t(?:cs )?(\S+) *(\S*).*(?:\n\t+[0-9a-f]+: R_\w+\t([\w.]+))?", re.MULTILINE
)


def output(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, text=True, capture_output=True, check=True).stdout


def flow(function: str) -> tuple[networkx.DiGraph, dict[int, int]]:
    """Its instructions' graph, and each call of the hook by the address that it returns to."""
    graph, hooks = networkx.DiGraph(), {}
    code = [(int(at, 16), *rest) for at, *rest in INSTRUCTION.findall(function)]
    own = {at for at, *_ in code}
    for (at, mnemonic, operand, symbol), (following, *_) in pairwise([*code, (EXIT,)]):
        if mnemonic not in ("jmp", "ret", "ud2"):
            graph.add_edge(at, following)
        if mnemonic.startswith("j") and not symbol and int(operand, 16) in own:
            graph.add_edge(at, int(operand, 16))
        elif mnemonic.startswith(("j", "ret", "ud2")):
            graph.add_edge(at, EXIT)
        if symbol == HOOK:
            hooks[following] = at
    graph.add_node(EXIT)
    return graph, hooks


def instructions(module: Path, record: Path) -> tuple[dict[int, bool], dict[int, bool]]:
    """Whether each instruction has run, and the same for the calls of the hook alone."""
    text = output("objdump", "--disassemble", "--reloc", "--no-show-raw-insn", "-j.text", module)
    parts = re.split(r"^([0-9a-f]+) <(.*)>:$", text, flags=re.MULTILINE)
    entries, names, functions = [int(at, 16) for at in parts[1::3]], parts[2::3], parts[3::3]
    origin = entries[names.index(HOOK)]
    passed = {(origin + int(distance)) % MAP_SIZE for distance in record.read_text().split()}
    has_run, calls = {}, {}
    for entry, function in zip(entries, functions):
        graph, hooks = flow(function)
        if not hooks:
            continue
        before = networkx.immediate_dominators(graph, entry)
        after = networkx.immediate_dominators(graph.reverse(copy=False), EXIT)
        calls |= {at: following in passed for following, at in hooks.items()}
        has_run |= dict.fromkeys([entry, *before], False)
        pending = [at for at in hooks.values() if calls[at]]
        while pending:
            at = pending.pop()
            if at != EXIT and not has_run.get(at):
                has_run[at] = True
                pending += [before.get(at, EXIT), after.get(at, EXIT)]
    has_run.pop(EXIT, None)
    return has_run, calls


def lines(record: Path) -> list[dict[tuple[str, int], bool]]:
    """Both of `instructions`, by line. Inlined code also counts for the lines that call it."""
    module = Path(os.environ["RKFD_BUILD"], "module-coverage/rkfd.ko")
    tables = instructions(module, record)
    addresses = "\n".join(map(hex, tables[0]))
    found = output(
        "addr2line", "-e", module, "-j.text", "--addresses", "--inlines", given=addresses
    )
    reached = [defaultdict(bool), defaultdict(bool)]
    for line in found.splitlines():
        if line.startswith("0x"):
            at = int(line, 16)
        elif place := re.match(
            r"(src/.*\.rs):([1-9]\d*)", line.removeprefix(os.environ["RKFD_SOURCE"] + "/")
        ):
            for table, by_line in zip(tables, reached):
                if at in table:
                    by_line[place[1], int(place[2])] |= table[at]
    return reached


def share(part: int, whole: int) -> str:
    return f"{part:5} of {whole:5} lines, {100 * part // whole:3} %"


def main(directory: Path) -> None:
    ran, hooked = lines(directory / "reached")
    missed = sorted(at for at, hit in ran.items() if not hit)
    (directory / "missed").write_text("".join(f"{file}:{line}\n" for file, line in missed))
    misses = Counter(file for file, _ in missed)
    for file, count in sorted(Counter(file for file, _ in ran).items()):
        print(f"{file:44}", share(count - misses[file], count))
    print(f"{'total':44}", share(len(ran) - len(missed), len(ran)))
    print(f"{'counting only the calls of the hook':44}", share(sum(hooked.values()), len(hooked)))


main(Path(sys.argv[1]))
