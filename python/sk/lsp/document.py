"""One version of an open file, and the compiler's view of it in the protocol's terms."""

import asyncio
import functools
import os
import re
import tempfile
from pathlib import Path

from lsprotocol import types
from pygls import uris
from pygls.workspace import PositionCodec, TextDocument

from sk.lsp import compiler
from sk.lsp.index import Definition, File, Index, Place

_LONGEST_HINT = 100
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


@functools.cache
def _library_folder() -> tempfile.TemporaryDirectory[str]:
    """The library is inside skc, so an editor is shown copies of its files."""
    return tempfile.TemporaryDirectory(prefix="skc-library-")


def _split(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))


class Document:
    def __init__(self, source: TextDocument, options: list[str], folder: str | None) -> None:
        self.uri, self.version, self.text = source.uri, source.version, source.source
        self.lines = _split(self.text)
        self._codec: PositionCodec = source.position_codec
        self._options, self._folder = options, folder
        path = uris.to_fs_path(source.uri) or "untitled"
        self.path = path if path.lower().endswith((".sk", ".br", ".bri")) else f"{path}.sk"
        self._runs: dict[tuple[str, ...], asyncio.Future[tuple[str, str]]] = {}

    def close(self) -> None:
        for run in self._runs.values():
            run.cancel()

    async def _run(self, *words: str) -> tuple[str, str]:
        """Requests share one run, which none of them can cancel for the others."""
        if words not in self._runs:
            run = compiler.run(self.path, self.text, [*self._options, *words], self._folder)
            self._runs[words] = asyncio.ensure_future(run)
        return await asyncio.shield(self._runs[words])

    async def index(self) -> Index:
        return Index((await self._run("--emit=index"))[0])

    def word_at(self, position: types.Position) -> tuple[str, Place, str]:
        """The name under or just before the cursor, its place, and its line up to there."""
        line = self.lines[position.line] if position.line < len(self.lines) else ""
        on_line = types.Position(0, position.character)
        column = self._codec.position_from_client_units([line + "\n"], on_line).character
        start = column - len(re.findall(r"\w*$", line[:column])[0])
        place = (position.line + 1, len(line[:start].encode(errors="replace")) + 1)
        return re.findall(r"\w*", line[start:])[0], place, line[:start]

    def _range(self, lines: list[str], place: Place, length: int) -> types.Range:
        number = max(place[0] - 1, 0)
        line = lines[number] if number < len(lines) else ""
        start = len(line.encode(errors="replace")[: max(place[1] - 1, 0)].decode(errors="ignore"))
        ends = (self._codec.client_num_units(line[:end]) for end in (start, start + length))
        return types.Range(*(types.Position(number, end) for end in ends))

    def locate(self, file: File, place: Place = (1, 1), length: int = 0) -> types.Location:
        if file.path == self.path:
            return types.Location(self.uri, self._range(self.lines, place, length))
        path = Path(os.path.abspath(Path(self._folder or "", file.path)))
        if file.library_text is not None:
            path = Path(_library_folder().name, file.path)
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(file.library_text, "utf-8")
                path.chmod(0o444)
        lines = _split(path.read_text("utf-8", "replace")) if path.is_file() else []
        return types.Location(path.as_uri(), self._range(lines, place, length))

    def locate_definition(self, index: Index, found: Definition) -> types.Location | None:
        if found.file is None:
            return None
        return self.locate(index.files[found.file], found.place, len(found.name))

    def _diagnose(self, index: Index, message: compiler.Message) -> types.Diagnostic:
        """A fault in another file is shown where this one asks for it, or includes that file."""
        files = {file.path: file for file in index.files}

        def locate(part: compiler.Message) -> types.Location:
            file = files.get(part.path or "") or File(part.path or self.path, None, None)
            return self.locate(file, (part.line, part.column), part.length)

        parts = [message, *message.notes]
        here = next((part for part in parts if part.path in (self.path, None)), None)
        if here:
            shown = locate(here).range
        else:
            line = files[message.path].included_at if message.path in files else None
            shown = self._range(self.lines, (line or 1, 1), len(self.text))
        name = re.search(r" \[(-W[\w=,-]+)\]$", message.text)
        text = message.text.removesuffix(name[0] if name else "")
        return types.Diagnostic(
            shown,
            text if here is message else f"{Path(message.path or '').name}:{message.line}: {text}",
            _SEVERITIES.get(message.severity, types.DiagnosticSeverity.Information),
            code=name[1] if name else None,
            source="skc",
            related_information=[
                types.DiagnosticRelatedInformation(locate(part), part.text)
                for part in parts
                if part is not here
            ],
        )

    async def diagnostics(self) -> list[types.Diagnostic]:
        if Path(self.path).is_relative_to(_library_folder().name):
            return []  # a part of the library need not compile alone
        index, (_, errors) = await self.index(), await self._run("--emit=index")
        return [self._diagnose(index, message) for message in compiler.read_messages(errors)]

    async def hints(self) -> list[types.InlayHint]:
        """One at the end of each line that --explain speaks of."""
        report, _ = await self._run("--explain", "-fsyntax-only")
        said: dict[int, list[str]] = {}
        for decision in compiler.read_decisions(report):
            if decision.path == self.path and 1 <= decision.line <= len(self.lines):
                said.setdefault(decision.line - 1, []).extend(decision.lines)
        hints = []
        for line, lines in said.items():
            label = "; ".join(lines)
            if len(label) > _LONGEST_HINT:
                label = label[: _LONGEST_HINT - 1] + "…"
            end = types.Position(line, self._codec.client_num_units(self.lines[line]))
            hints.append(types.InlayHint(end, label, tooltip="\n".join(lines), padding_left=True))
        return hints
