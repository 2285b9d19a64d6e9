"""Compiled kernels: calling them, and looking at the stages of their compilation."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Options:
    """How to compile."""

    #: Without it, statements run in source order on one thread, as under `-O0`.
    optimize: bool = True
    #: Round every operation as written.
    strict_fp: bool = False
    #: Take the paths meant for large problems at any size, with tiny, unequal tiles.
    stress: bool = False
    #: Leave statements and storage as they are written.
    reorder_only: bool = False
    #: Give time loops a second, tiled form.
    tile_time: bool = True
    #: Give affine nests that are more than parallel sweeps to the polyhedral scheduler.
    reschedule: bool = True
    #: The most that the arrays which optimization adds may take, in percent of the arguments' size.
    max_scratch: int | None = None
    #: The text of a schedule file, whose steps take the place of the automatic ones.
    schedule: str | None = None
    #: Use the reference interpreter, which needs no C compiler.
    interpret: bool = False


class Keywords(TypedDict, total=False):
    """The fields of `Options`, and `Kernel.threads`, as keyword arguments."""

    optimize: bool
    strict_fp: bool
    stress: bool
    reorder_only: bool
    tile_time: bool
    reschedule: bool
    max_scratch: int | None
    schedule: str | None
    interpret: bool
    threads: int | None


class Dump(str):
    """Text that a notebook shows as it is laid out, with indented parts that fold."""

    def _repr_html_(self) -> str:
        def indent(line: str) -> int:
            return len(line) - len(line.lstrip())

        lines, parts, opened = [line for line in self.splitlines() if line.strip()], [], []
        for line, following in zip(lines, [*lines[1:], ""], strict=False):
            if indent(following) > indent(line):
                parts.append(f'<details open><summary style="display:block;cursor:pointer">{html.escape(line)}</summary>')
                opened.append(indent(line))
            else:
                parts.append(f"<div>{html.escape(line)}</div>")
            while opened and opened[-1] >= indent(following):
                parts.append("</details>")
                opened.pop()
        return f'<div style="font-family:monospace;white-space:pre">{"".join(parts)}</div>'


class Kernel:
    """A checked kernel. Its machine code is made when it is first called on arrays of a new layout."""

    def __init__(self, source: str, path: str, is_json: bool, **keywords: Unpack[Keywords]):
        options: dict[str, Any] = dict(keywords)
        self.threads = options.pop("threads", None)
        self._options = Options(**options)
        self._source = source, path, is_json
        self._native = _native.Kernel(*self._source, self._options)

    def __call__(self, /, *positional: object, **named: object) -> Any:
        """Runs the kernel, and returns its `out` arrays: None, one alone, or a tuple.

        Sizes that follow from shapes need not be given, and an `out` array that is not given starts as zeros.
        """
        return self._native.call(positional, named, self._threads)

    @property
    def name(self) -> str:
        """The name that the kernel declares."""
        return self._native.name

    @property
    def options(self) -> Options:
        """How it is compiled."""
        return self._options

    @property
    def threads(self) -> int | None:
        """How many threads a call uses; None leaves that to OpenMP."""
        return self._threads or None

    @threads.setter
    def threads(self, count: int | None) -> None:
        if count is not None and count not in range(1, 1025):
            raise ValueError(f"threads is {count!r}; pass 1 to 1024, or None")
        self._threads = int(count or 0)

    @property
    def variants(self) -> int:
        """How many combinations of layouts have machine code so far."""
        return self._native.variants

    def to_json(self) -> str:
        """The kernel as JSON."""
        return self._native.json()

    def dump(self, stage: str = "tree", format: str = "text", sizes: Mapping[str, int] | None = None) -> Dump:
        """One stage of the compilation for the declared layouts, as `pleach dump --stage --format --set` prints it."""
        return Dump(self._native.dump(stage, format, dict(sizes or {})))

    def emit(self) -> tuple[str, str]:
        """The C file and its header, for the declared layouts."""
        return self._native.emit()

    def __str__(self) -> str:
        return self._native.text()

    def __repr__(self) -> str:
        return f"<pleach.Kernel {self.name}>"

    def _repr_html_(self) -> str:
        return self.dump()._repr_html_()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Kernel(*self._source, self._options)


def compile(source: str, **options: Unpack[Keywords]) -> Kernel:
    """Checks a kernel that is given as text, or as JSON if it starts with `{`."""
    return Kernel(source, "<kernel>", source.lstrip().startswith("{"), **options)


def load(path: str | os.PathLike[str], **options: Unpack[Keywords]) -> Kernel:
    """Checks the kernel in a file: JSON if its name ends in `.json`, and text otherwise."""
    file = Path(path)
    return Kernel(file.read_text(encoding="utf-8"), str(file), file.suffix.lower() == ".json", **options)
