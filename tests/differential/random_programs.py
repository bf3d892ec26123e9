"""Random programs, as source text that both NumPy and DaCe's front end accept."""

import random
from collections.abc import Callable
from dataclasses import dataclass

#: Each argument's type and shape. Integers stay far below overflow, so they have to agree exactly.
ARGUMENTS: dict[str, tuple[str, tuple[str, ...]]] = {
    "a": ("int64", ("N",)),
    "b": ("int64", ("N",)),
    "c": ("int64", ("N",)),
    "x": ("float64", ("N",)),
    "p": ("int64", ("M", "K")),
    "q": ("int64", ("M", "K")),
    "r": ("int64", ("K", "M")),
    "h": ("int64", ("8",)),
}

#: Sizes at which no map gets a team of threads, and at which every map does. Indices assume N >= M, K >= 8.
SMALL = {"N": 13, "M": 9, "K": 8}
LARGE = {"N": 40009, "M": 211, "K": 170}

Lines = list[str]


@dataclass(frozen=True)
class Program:
    """A function `main`, and the functions that it calls."""

    helpers: Lines
    statements: list[Lines]
    #: Sizes that are literals in the source, or none if they are symbols.
    fixed: dict[str, int] | None

    def source(self) -> str:
        symbols = [f"{name} = {self.fixed[name] if self.fixed else f'dace.symbol({name!r})'}" for name in SMALL]
        parameters = (f"{name}: dace.{dtype}[{', '.join(shape)}]" for name, (dtype, shape) in ARGUMENTS.items())
        body = indented([line for statement in self.statements for line in statement])
        head = ["import dace", "import numpy as np", *symbols, *self.helpers]
        return "\n".join([*head, "@dace.program", f"def main({', '.join(parameters)}):", *body, ""])


def indented(lines: Lines) -> Lines:
    return [f"    {line}" for line in lines]


class Generator:
    """Makes one program from a seed."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.helpers: Lines = []
        self.names = 0
        #: The variables of the enclosing loops, which are between 0 and 3.
        self.counters: list[str] = []

    def program(self, length: int) -> Program:
        fixed = self.random.choice([None, None, None, None, SMALL, LARGE])
        statements = [self.statement(depth=0) for _ in range(length)]
        return Program(self.helpers, statements, fixed)

    def statement(self, depth: int) -> Lines:
        kinds: list[Callable[[], Lines]] = [
            *(self.slices, self.slices, self.blocks, self.copy, self.view, self.temporary, self.call),
            *(self.gather, self.scatter, self.scatter, self.nested_maps, self.reduction, self.recurrence),
        ]
        if depth < 2 and self.random.random() < 0.25:
            return self.random.choice([self.loop, self.branch])(depth + 1)
        return self.random.choice(kinds)()

    def pick(self, *options: str) -> str:
        return self.random.choice(options)

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def small(self) -> str:
        """A number between 0 and 3."""
        return self.pick("0", "1", "2", "3", *self.counters)

    def vectors(self) -> list[str]:
        return self.random.sample("abc", 3)

    def shifted(self, size: str, count: int) -> list[str]:
        """Ranges of equal length, without steps."""
        return [f"{start}:{size} - 3 + {start}" for start in [self.small() for _ in range(count)]]

    def ranges(self, size: str, count: int) -> list[str]:
        """Ranges of equal length within one dimension, which may overlap or have steps."""
        if self.random.random() < 0.6:
            return self.shifted(size, count)
        if self.random.random() < 0.3:
            return [":"] * count
        steps = [self.random.randint(1, 3) for _ in range(count)]
        starts = [self.pick("0", "1", "2") for _ in range(count)]
        return [f"{at}:{at} + {step} * ({size} // 4):{step}" for at, step in zip(starts, steps, strict=True)]

    def combined(self, left: str, right: str) -> str:
        forms = ["({} + 3 * {}) % 1009", "({} - {}) // 3", "({} ^ {}) & 1023", "({} - 2 * {}) % 17 - 8"]
        return self.random.choice(forms).format(left, right)

    def index(self, variable: str, size: str) -> str:
        """An index below `size`, for a `variable` that is not negative."""
        scale, shift = self.random.randint(1, 5), self.small()
        return self.pick(
            f"({scale} * {variable} + {shift}) % {size}",
            f"({variable} // {scale}) % {size}",
            f"({shift} - {variable}) % {size}",
            f"{size} - 1 - {variable} % {size}",
            f"min({variable} + {shift}, {size} - 1)",
        )

    def slices(self) -> Lines:
        target, left, right = (f"{self.pick(*'abc')}[{part}]" for part in self.ranges("N", 3))
        real = f"x[{target[2:]}"
        return [
            self.pick(
                f"{target} = {self.combined(left, right)}",
                f"{target} = np.maximum({left}, {right})",
                f"{target} = np.where({left} > {right}, {left}, 2)",
                # DaCe's front end loses the step of an augmented assignment's target.
                f"{target} += {left} % 7" if target.count(":") == 1 else f"{target} = -{left}",
                f"{real} = 0.5 * x[{left[2:]} + {right} / 8",
            )
        ]

    def blocks(self) -> Lines:
        rows, columns = self.ranges("M", 3), self.ranges("K", 3)
        target, left, right = (f"{self.pick('p', 'q')}[{i}, {j}]" for i, j in zip(rows, columns, strict=True))
        other = self.pick(right, f"r[{columns[2]}, {rows[2]}].T", f"{self.pick(*'abc')}[{columns[2]}]")
        if other[0] in "abc":
            other = f"{other[0]}[:K]{other[1:]}"
        return [f"{target} = {self.combined(left, other)}"]

    def copy(self) -> Lines:
        (to, source), rows, columns = self.ranges("N", 2), self.ranges("M", 2), self.ranges("K", 2)
        u, v, m, n = self.pick(*"abc"), self.pick(*"abc"), self.pick("p", "q"), self.pick("p", "q")
        return [
            self.pick(
                f"{u}[{to}] = {v}[{source}]",
                f"{u}[{to}] = {u}[{source}]",
                f"{m}[{rows[0]}, {columns[0]}] = {n}[{rows[1]}, {columns[1]}]",
                f"{m}[{rows[0]}, {self.small()}] = r[{self.small()}, {rows[1]}]",
                f"{m}[{self.small()}, :] = {v}[1:K + 1]",
                f"r[:] = {m}.T",
                f"{u}[{to}] = {self.small()}",
            )
        ]

    def view(self) -> Lines:
        name, (u, v, _), (m, n) = self.fresh("view"), self.vectors(), self.random.sample("pq", 2)
        if self.random.random() < 0.5:
            outer, other = self.ranges("N", 2)
            return [f"{name} = {u}[{outer}]", f"{name}[1:] = {self.combined(f'{name}[:-1]', f'{v}[{other}][1:]')}"]
        return [f"{name} = np.reshape({m}, (K, M))", self.pick(f"{name}[1:, :] += r[1:, :] % 5", f"{n}[:] = {name}.T")]

    def temporary(self) -> Lines:
        name, (u, v, w), (to, source) = self.fresh("tmp"), self.vectors(), self.ranges("N", 2)
        start = self.pick(f"np.copy({u})", "np.zeros((N,), dtype=np.int64)", self.combined(u, w))
        return [f"{name} = {start}", f"{name}[{to}] = {v}[{source}]", f"{u}[:] = {self.combined(name, v)}"]

    def call(self) -> Lines:
        name, (u, v, _), (to, source) = self.fresh("helper"), self.vectors(), self.shifted("N", 2)
        body = self.random.choice(
            [
                [f"out[:] = {self.combined('out', 'given')}"],
                ["out[1:] = given[:-1]", "if given[0] % 2 == 0:", "    return", "out[0] = given[1]"],
                ["for k in range(1, out.shape[0]):", f"    out[k] = {self.combined('out[k - 1]', 'given[k]')}"],
            ]
        )
        self.helpers += ["@dace.program", f"def {name}(out, given):", *indented(body)]
        if self.random.random() < 0.5:
            return [f"{name}({u}[{to}], {v}[{source}])"]
        i = self.fresh("i")
        return [f"for {i} in dace.map[0:M]:", f"    {name}(p[{i}, :], {self.pick(f'q[{i}, :]', f'r[:, {i}]')})"]

    def gather(self) -> Lines:
        i, (u, v, w) = self.fresh("i"), self.vectors()
        right = self.pick(f"{w}[{self.index(i, 'N')}]", f"{w}[{v}[{i}] % N]", f"p[{i} % M, {self.index(i, 'K')}]", i)
        value = self.combined(f"{v}[{self.index(i, 'N')}]", right)
        target = f"{u}[{self.pick(i, f'N - 1 - {i}')}]"
        body = [f"{target} = {value}"]
        if self.random.random() < 0.3:
            body = [f"if {v}[{i}] % 3 == 1:", *indented(body)]
        return [f"for {i} in dace.map[{self.small()}:N:{self.pick('1', '1', '2', '3')}]:", *indented(body)]

    def scatter(self) -> Lines:
        """Iterations that add to the same elements."""
        i, j, (u, v, _) = self.fresh("i"), self.fresh("j"), self.vectors()
        if self.random.random() < 0.5:
            head, value = f"for {i} in dace.map[0:N - 1]:", f"{v}[{i}] % 5"
            targets = [f"h[{v}[{i}] % 8]", f"h[{self.small()}]", f"{u}[{i}]", f"{u}[{i} + 1]", f"x[{i} % 3]"]
            targets += [f"{u}[{self.index(i, 'N')}]"]
        else:
            head, value = f"for {i}, {j} in dace.map[0:M, 0:K]:", f"q[{i}, {j}] % 5"
            targets = [f"{u}[{i}]", f"{u}[{j}]", f"{v}[({i} + {j}) % N]", f"p[{i}, {j} // 2]", f"r[{j}, 0]", "h[0]"]
        return [head, *indented([f"{to} += {value}" for to in self.random.sample(targets, self.random.randint(1, 3))])]

    def nested_maps(self) -> Lines:
        i, j, t, u = self.fresh("i"), self.fresh("j"), self.fresh("row"), self.pick(*"abc")
        inner = self.pick("0:K", f"0:{i} // 2", "1:K:2")
        body = self.random.choice(
            [
                [f"for {j} in dace.map[{inner}]:", f"    {u}[{self.pick(i, j)}] += r[{j}, {i}] % 3"],
                [f"{t} = {self.combined(f'q[{i}, :]', f'r[:, {i}]')}", f"p[{i}, :] = {t} + np.max({t})"],
                [f"{t} = 0", f"for {j} in range(K):", f"    {t} += q[{i}, {j}] % 9", f"{u}[{i}] = {t}"],
            ]
        )
        return [f"for {i} in dace.map[0:M]:", *indented(body)]

    def reduction(self) -> Lines:
        fold, (u, v, _), m = self.pick("np.sum", "np.max", "np.min"), self.vectors(), self.pick("p", "q")
        rows, columns, part = self.ranges("M", 1)[0], self.ranges("K", 1)[0], self.ranges("N", 1)[0]
        return [
            self.pick(
                f"h[{self.small()}] = {fold}({u}[{part}]) % 1009",
                f"h[{self.small()}] = {fold}({m}[{rows}, {columns}]) % 1009",
                f"{u}[:M] = {fold}({m}[:, {columns}], axis=1) % 1009",
                f"{u}[1:K + 1] = {fold}({m}[{rows}, :] - 5, axis=0) % 1009",
                f"{u}[:M] = (({m} % 10) @ ({v}[:K] % 10)) % 1009",
                f"x[{self.small()}] = {fold}(x[{part}]) / N",
            )
        ]

    def recurrence(self) -> Lines:
        k, (u, v, _) = self.fresh("k"), self.vectors()
        if self.random.random() < 0.5:
            return [
                f"for {k} in range(N - 2, -1, -1):",
                f"    {u}[{k}] = {self.combined(f'{u}[{k} + 1]', f'{v}[{k}]')}",
            ]
        return [f"for {k} in range(1, M):", f"    p[{k}, :] = {self.combined(f'p[{k} - 1, :]', f'q[{k}, :]')}"]

    def condition(self) -> str:
        return f"{self.pick(*'abch')}[{self.small()}] % {self.pick('2', '3')} == {self.pick('0', '1')}"

    def loop(self, depth: int) -> Lines:
        counter = self.fresh("t")
        self.counters.append(counter)
        body = self.statement(depth)
        if self.random.random() < 0.5:
            body += [f"if {self.condition()}:", f"    {self.pick('break', 'continue')}", *self.statement(depth)]
        self.counters.pop()
        return [f"for {counter} in range({self.pick('2', '1, 4', '3, 0, -2', '0, 4, 3')}):", *indented(body)]

    def branch(self, depth: int) -> Lines:
        lines = [f"if {self.condition()}:", *indented(self.statement(depth))]
        return [*lines, "else:", *indented(self.statement(depth))] if self.random.random() < 0.5 else lines
