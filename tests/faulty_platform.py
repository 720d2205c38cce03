"""A third-party platform with faults on purpose, so that tests need no bug of XLA's.

It adds where a subtraction is fused with the multiplication before it, crashes on cbrt, hangs on tan,
kills the whole process on sinh, and is wrong every other time on cosh.
"""

import itertools
import os
import signal
import time
from collections import Counter

from xla_runner.errors import CrashError, TimeLimitError
from xla_runner.hlo import editing
from xla_runner.hlo.module import by_id
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.platforms.base import Executable


class Faulty(Executable):
    device = "faulty:0"

    def __init__(self, module, settings, detail):
        proto = editing.copy_of(module)
        for computation in proto.computations:
            made = by_id(computation)
            users = Counter([computation.root_id, *(number for each in made.values() for number in each.operand_ids)])
            for each in made.values():
                if (
                    each.opcode == "subtract"
                    and made[each.operand_ids[0]].opcode == "multiply"
                    and users[each.operand_ids[0]] == 1
                ):
                    each.opcode = "add"
        self.program, self.timeout, self.runs = (
            Program(module.replace(proto=proto)),
            settings.timeout,
            itertools.count(),
        )

    def start(self, arguments):
        return lambda: self.run(arguments)

    def run(self, arguments):
        module = self.program.module
        if module.find("cbrt"):
            raise CrashError("the faulty platform crashed")
        if module.find("tan"):
            time.sleep(self.timeout)
            raise TimeLimitError("the faulty platform hung")
        if module.find("sinh"):
            os.kill(os.getpid(), signal.SIGKILL)
        results = self.program.run(arguments)
        return (
            list(shapes.map_tree(lambda leaf: leaf + 1, tuple(results)))
            if module.find("cosh") and next(self.runs) % 2
            else results
        )
