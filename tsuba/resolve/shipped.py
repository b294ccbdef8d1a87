"""The names exported by the `@tsuba/*` modules that are not loaded as source, such as `gpu/lang.d.ts`.

They are read with a pattern, because parsing these long files would slow down every check.
"""

from __future__ import annotations

import posixpath
import re

from tsuba.diagnostics.suggest import nearest, some_of
from tsuba.workspace import SHIPPED, Inputs

LANGUAGE = ("@tsuba/core/types.js", "@tsuba/gpu/types.js", "@tsuba/gpu/lang.js", "@tsuba/gpu/tensorcore.js")
_EXPORT = re.compile(
    r"""^export\ (?:
        (?:(?:declare|abstract|async|const)\ )* (?:const|let|function\*?|class|enum|namespace|type|interface)
            \ (?P<declared>\w+)
      | (?:type\ )? (?: \{(?P<listed>[^}]*)\} | \*\ as\ (?P<namespace>\w+) | \*\ from\ "(?P<everything>[^"]*)" )
    )""",
    re.MULTILINE | re.VERBOSE,
)


class ShippedExports:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._names: dict[str, set[str] | None] = {}

    def names(self, module: str) -> set[str] | None:
        """None for any other module, such as one of npm or Node, whose exports are not known."""
        if module not in self._names:
            self._names[module] = set()  # `export *` may lead back here.
            self._names[module] = self._read(module) if module.startswith("@tsuba/") else None
        return self._names[module]

    def lacks(self, module: str, name: str) -> bool:
        names = self.names(module)
        return names is not None and name not in names

    def advice(self, module: str, missing: str) -> str:
        """What to write in place of a name that the module lacks."""
        names = self.names(module) or set()
        others = (*LANGUAGE, "@tsuba/gpu/host.js")
        if home := next((other for other in others if missing in (self.names(other) or ())), None):
            return f'import it from "{home}"'
        if missing == "default":
            return "import by name, as in `import { name }`, or the whole module with `import * as name`"
        # `kernel` and `Kernel` are equally near to a slip, so those that begin alike come first.
        meant = nearest(missing, (name for name in names if name[0] == missing[:1])) or nearest(missing, names)
        return f"did you mean `{meant}`?" if meant else f"it exports {some_of(names)}"

    def _read(self, module: str) -> set[str] | None:
        stem = module.removeprefix("@tsuba/").removesuffix(".js")
        file = next(filter(self._inputs.is_file, (SHIPPED / f"{stem}.d.ts", SHIPPED / f"{stem}.ts")), None)
        if file is None:
            return None
        names: set[str] = set()
        for export in _EXPORT.finditer(self._inputs.read(file, file.name).text):
            if path := export["everything"]:
                other = posixpath.normpath(f"{module}/../{path}") if path.startswith(".") else path
                if (passed_on := self.names(other)) is None:
                    return None
                names |= passed_on
            else:
                items = (export["declared"] or export["namespace"] or export["listed"]).split(",")
                names.update(item.split()[-1] for item in items if item.strip())
        return names


def as_imported(file: str) -> str:
    """The path by which an `import` names a file of a shipped package."""
    return file.replace("/src/", "/", 1)
