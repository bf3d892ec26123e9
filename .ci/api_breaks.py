"""api_breaks.py OLD NEW: lists the changes between two folders of rustdoc's JSON that can break a user's code.

Each public path must still be there, with the same signature and traits. A struct that users can build, an enum that
they can match in full and a trait that they can implement must not ask for more than it did.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

#: What a user can rely on: a path, and something that is true of it.
Facts = Iterator[tuple[str, Any]]
#: Traits that only the compiler can name.
UNSTABLE = {"Freeze", "UnsafeUnpin", "StructuralPartialEq"}


def plain(value: Any) -> Any:
    """A signature without what may change freely: ids, parameter names, and the modules in which types are defined."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: plain(item) for key, item in value.items() if key not in ("id", "has_body", "const", "value")}
    if isinstance(kept.get("path"), str):
        kept["path"] = kept["path"].rsplit("::", 1)[-1]
    if "is_c_variadic" in kept:
        kept["inputs"] = [kind for _, kind in kept["inputs"]]
    return kept


class Crate:
    def __init__(self, file: Path) -> None:
        described = json.loads(file.read_text())
        self.index = described["index"]
        self.facts = {(path, json.dumps(fact)) for path, fact in self.item(file.stem, described["root"])}

    def parts(self, number: int) -> tuple[Any, str, Any]:
        item = self.index[str(number)]
        ((kind, inner),) = item["inner"].items()
        return item, kind, inner

    def members(self, path: str, numbers: list[int | None]) -> Facts:
        for number in numbers:
            if number is not None:
                item, kind, inner = self.parts(number)
                yield from self.use(path, inner) if kind == "use" else self.item(f"{path}::{item['name']}", number)

    def use(self, module: str, use: Any) -> Facts:
        path = module if use["is_glob"] else f"{module}::{use['name']}"
        if str(use["id"]) in self.index:
            yield from self.item(path, use["id"])
        else:
            yield path, f"re-exports {use['source'].rsplit('::', 1)[-1]}"

    def item(self, path: str, number: int) -> Facts:
        item, kind, inner = self.parts(number)
        yield path, f"is a {kind}"
        if kind == "module":
            yield from self.members(path, inner["items"])
        elif kind == "trait":
            yield from self.trait(path, inner)
        elif kind in ("struct", "enum", "variant"):
            yield from self.shape(path, inner, is_open="non_exhaustive" in json.dumps(item["attrs"]))
            for implementation in inner.get("impls", []):
                yield from self.implementation(path, self.parts(implementation)[2])
        else:
            signature = plain(inner)
            if kind == "function" and signature["header"].pop("is_const"):
                yield path, "is const"
            yield path, {"has the signature": signature}

    def shape(self, path: str, inner: Any, is_open: bool) -> Facts:
        layout = inner.get("kind", inner)
        while isinstance(layout, dict) and len(layout) == 1:
            (layout,) = layout.values()
        if isinstance(layout, dict):
            members = "fields" if "fields" in layout else "variants"
            numbers = layout[members]
            is_open |= layout[f"has_stripped_{members}"]
        else:
            numbers = layout if isinstance(layout, list) else []
        yield path, {"has the generics": plain(inner.get("generics"))}
        yield from self.members(path, numbers)
        if not is_open and None not in numbers:
            yield path, {"has only": sorted(self.parts(number)[0]["name"] for number in numbers)}

    def trait(self, path: str, inner: Any) -> Facts:
        yield from self.members(path, inner["items"])
        yield path, {"has the bounds": plain([inner["generics"], inner["bounds"], inner["is_dyn_compatible"]])}
        members = map(self.parts, inner["items"])
        required = [item["name"] for item, _, own in members if not own.get("has_body", own.get("type"))]
        yield path, {"requires only": sorted(required)}

    def implementation(self, path: str, inner: Any) -> Facts:
        trait = plain(inner["trait"])
        if trait is None:
            yield from self.members(path, inner["items"])
        elif not (inner["blanket_impl"] or inner["is_negative"] or trait["path"] in UNSTABLE):
            yield path, {"implements": trait, "for": plain(inner["for"])}


def main(old: Path, new: Path) -> int:
    released, today = ({fact for file in each.glob("*.json") for fact in Crate(file).facts} for each in (old, new))
    remaining, breaks = {path for path, _ in today}, set()
    for path, fact in released - today:
        if path in remaining:
            breaks.add(f"{path} no longer {fact[:200]}")
        elif path.rpartition("::")[0] in remaining or "::" not in path:
            breaks.add(f"{path} is gone")
    for line in sorted(breaks):
        print(line)
    print(f"{len(breaks)} breaking changes among {len({path for path, _ in released})} released items.")
    return 1 if breaks or not released else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
