"""No files of a crate import each other in a circle."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
USE = re.compile(r"^(pub(?:\(\w+\))? )?use ([^;]*);", re.MULTILINE)


def paths_in(tree):
    """`a::{b, c::{d, e}}` as `a::b`, `a::c::d` and `a::c::e`."""
    tree = re.sub(r" as \w+|\s", "", tree)
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        members = ",".join(group[1] + member for member in group[2].split(",") if member)
        tree = tree.replace(group[0], members, 1)
    return tree.split(",")


class Crate:
    def __init__(self, folder):
        self.code = {}
        for file in folder.rglob("*.rs"):
            name = file.relative_to(folder).with_suffix("").parts
            if name[0] != "cli":
                text = file.read_text().split("\nmod tests {")[0]
                module = name[:-1] if name[-1] in ("mod", "lib", "main") else name
                self.code[module] = re.sub(r"//.*|mod \w+;", "", text)
                for child in re.findall(r"mod (\w+);", text):
                    self.code.setdefault((*module, child), "")

    def absolute(self, module, path):
        first, *rest = path.split("::")
        if first == "super":
            return self.absolute(
                module[:-1], "::".join(["self", *rest]).replace("self::super", "super")
            )
        starts = {"crate": (), "self": module}
        start = starts.get(first, (*module, first))
        return (*start, *rest) if start in self.code else None

    def uses(self, module):
        for public, tree in USE.findall(self.code[module]):
            found = (self.absolute(module, path) for path in paths_in(tree))
            yield from ((bool(public), path) for path in found if path)

    def home(self, path):
        """The module that defines it, through any re-exports."""
        module = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in self.code)
        name = path[len(module) :][:1]
        sources = (used for _, used in self.uses(module) if used[-1:] == name and used != path)
        return self.home(source) if (source := next(sources, None)) else module

    def imports(self, module):
        body = USE.sub("", self.code[module])
        words = set(re.findall(r"\w+", body))
        used = [path for public, path in self.uses(module) if not public or path[-1] in words]
        used += [self.absolute(module, path) for path in re.findall(r"\w+(?:::\w+)+", body)]
        return {self.home(path) for path in used if path} - {module}


@pytest.mark.parametrize("folder", ["core/src", "src", "src/cli", "python/src"])
def test_imports_form_no_circle(folder):
    crate = Crate(ROOT / folder)
    graph = {module: crate.imports(module) for module in crate.code}
    assert sum(map(len, graph.values())) > len(graph)
    graphlib.TopologicalSorter(graph).prepare()
