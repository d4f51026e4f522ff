"""skc-lsp, through pygls's client, and the editors' grammar."""

import asyncio
import json
import re
import sys
import unittest
from pathlib import Path

import harness
from package_case import SITE

TOOLS = [str(path) for path in harness.ROOT.glob("build/tools/lib/python*/site-packages")]
sys.path[:0] = TOOLS
try:
    from lsprotocol import types
    from pygls import uris
    from pygls.lsp.client import LanguageClient
except ImportError:
    raise unittest.SkipTest("needs pygls") from None

HEADER = """// One sample of a curve.
typedef struct {
    float2 at; // in pixels
    float weight;
} Knot;
"""
SOURCE = """#include <image.sk>
#include "knot.h"
#define GAIN 2

// Pulls towards a knot.
kernel float pull(Knot knots[2], float2 p) {
    auto offset = p - knots[0].at;
    for (int i = 0; i < 2; i++) {
        int p = i;
        offset += p;
    }
    return /* é😀 */ lerp(offset.x, p.y, GAIN * SHIFT);
}

template <typename T> kernel void twice(T a<>, out T b<>) { T sum = a + a; b = sum; }

pipeline void soften(float src<>, out float dst<>) {
    float t<shapeof(src)>;
    twice(src, t);
    twice(t, dst);
    if (extent(src).x < 0) gaussian_weights(2, dst);
}
"""


def position(text, marked):
    """Where the | of `marked` is, in UTF-16 units."""
    lines = text[: text.index(marked.replace("|", "")) + marked.index("|")].split("\n")
    return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


class Editing(harness.TestCase, unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.write("my inc/knot.h", HEADER)
        self.published = asyncio.Queue()
        self.client = LanguageClient("test", "1")
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )
        command = [sys.executable, "-m", "sk.lsp.server", "-Imy inc", "-DSHIFT=1"]
        await self.client.start_io(*command, env={"PYTHONPATH": ":".join([str(SITE), *TOOLS])})
        await self.client.initialize_async(
            types.InitializeParams(types.ClientCapabilities(), root_uri=self.folder.as_uri())
        )
        self.client.initialized(types.InitializedParams())
        self.file = types.TextDocumentIdentifier((self.folder / "never saved.sk").as_uri())
        self.text, self.version = SOURCE, 1
        item = types.TextDocumentItem(self.file.uri, "sk", 1, SOURCE)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.assertEqual(await self.diagnostics(), [])

    async def asyncTearDown(self):
        await self.client.shutdown_async(None)
        self.client.exit(None)
        await self.client.stop()

    async def diagnostics(self):
        while True:
            published = await asyncio.wait_for(self.published.get(), 60)
            if published.version == self.version:
                return list(published.diagnostics)

    def type(self, old, new):
        edited = types.Range(position(self.text, f"|{old}"), position(self.text, f"{old}|"))
        self.text, self.version = self.text.replace(old, new, 1), self.version + 1
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self.version, self.file.uri),
                [types.TextDocumentContentChangePartial(edited, new)],
            )
        )

    async def hover(self, marked):
        params = types.HoverParams(self.file, position(self.text, marked))
        found = await self.client.text_document_hover_async(params)
        return found and found.contents.value

    async def definition(self, marked):
        params = types.DefinitionParams(self.file, position(self.text, marked))
        return await self.client.text_document_definition_async(params)

    async def completions(self, marked):
        params = types.CompletionParams(self.file, position(self.text, marked))
        return {item.label for item in await self.client.text_document_completion_async(params)}

    async def test_hover_and_definition(self):
        for marked, expected in [
            (
                "float pu|ll",
                ["kernel float pull(Knot knots[2], float2 p)", "Pulls towards a knot."],
            ),
            ("lerp(|offset", ["auto offset", "Its type is `float2`"]),
            ("knots[0].a|t", ["float2 at", "in pixels"]),
            ("pull(Kn|ot", ["One sample of a curve."]),
            ("le|rp", ["a + t * (b - a)"]),
            ("ext|ent(src)", ["`extent("]),
            ("GAIN| *", ["#define GAIN 2"]),
            ("b = s|um", ["T sum"]),
            ("gaussian_|weights", ["gaussian_weights(", "Gaussian"]),
        ]:
            text = await self.hover(marked)
            for part in expected:
                self.assertIn(part, text or "", marked)
        self.assertIsNone(await self.hover("ret|urn"))
        for use, declaration in [
            ("+= |p;", "int |p ="),
            (", |p.y", "float2 |p)"),
            ("|twice(t", "|twice(T"),
        ]:
            found = await self.definition(use)
            self.assertEqual(
                (found.uri, found.range.start), (self.file.uri, position(SOURCE, declaration))
            )
        found = await self.definition("knots[0].|at")
        self.assertEqual(found.uri, (self.folder / "my inc/knot.h").as_uri())
        self.assertEqual(found.range.start, position(HEADER, "|at;"))
        found = await self.definition("|gaussian_weights")
        start, end = found.range.start, found.range.end
        line = Path(uris.to_fs_path(found.uri)).read_text().split("\n")[start.line]
        self.assertEqual(line[start.character : end.character], "gaussian_weights")
        self.assertTrue((await self.definition("<im|age.sk>")).uri.endswith("/image.sk"))

    async def test_diagnostics_and_completion_follow_the_typing(self):
        self.type("lerp(offset.x", "lerp(ofset.x")
        [fault] = await self.diagnostics()
        self.assertIn("did you mean 'offset'", fault.message)
        self.assertEqual(
            fault.range, types.Range(position(self.text, "|ofset"), position(self.text, "ofset|"))
        )
        names = await self.completions("of|set")
        self.assertLessEqual(
            {"offset", "knots", "pull", "Knot", "gaussian_blur", "sqrt", "float3", "kernel"}, names
        )
        self.assertEqual(
            [n for n in names if n in ["i", "dst", "weight"] or n.startswith("sk_")], []
        )
        self.type("ofset.x", "offset.x")
        self.type("offset += p;", "offset += knots[i].")
        self.assertEqual(await self.completions("knots[i].|"), {"at", "weight"})
        self.type("knots[i].", "knots[i].at.")
        self.assertEqual(await self.completions("knots[i].at.|"), {"x", "y"})
        self.type("knots[i].at.", "p;")
        self.assertEqual(await self.diagnostics(), [])
        self.write("my inc/knot.h", HEADER + "#error not yet\n")
        self.type("GAIN 2", "GAIN 3")
        [fault] = await self.diagnostics()
        self.assertEqual((fault.range.start.line, fault.message[:9]), (1, "knot.h:6:"))

    async def test_hints_are_what_explain_says(self):
        self.write("k.sk", SOURCE)
        report = self.skc("k.sk", "-Imy inc", "-DSHIFT=1", "--explain", "-fsyntax-only").stdout
        said = re.findall(r"^k\.sk:(\d+): (.*)", report, re.M)
        everything = types.Range(types.Position(0, 0), types.Position(99, 0))
        hints = await self.client.text_document_inlay_hint_async(
            types.InlayHintParams(self.file, everything)
        )
        tooltips = {hint.position.line + 1: hint.tooltip for hint in hints}
        self.assertTrue(said)
        for line, text in said:
            self.assertIn(text, tooltips[int(line)])
        for hint in hints:
            self.assertEqual(hint.position.character, len(SOURCE.split("\n")[hint.position.line]))


class Grammar(unittest.TestCase):
    def scopes(self, line):
        """As TextMate does within a line: the earliest match wins, then the first rule."""
        rules = json.loads((harness.ROOT / "editors/vscode/sk.tmLanguage.json").read_text())
        rules = [(re.compile(r["match"]), r) for r in rules["patterns"] if "match" in r]
        found, at = {}, 0
        while matches := [(m, rule) for pattern, rule in rules if (m := pattern.search(line, at))]:
            match, rule = min(matches, key=lambda each: each[0].start())
            for group, capture in rule.get("captures", {"0": rule}).items():
                found[match[int(group)]] = capture["name"].split(".")[:2]
            at = match.end()
        return {word: ".".join(scope) for word, scope in found.items() if word}

    def test_words_get_their_scopes(self):
        line = "kernel void f(fixed4 g[][] : clamp) { reduce for (;;) using = c ? x : clamp(1e-3f); } // out"
        expected = {
            "kernel": "storage.modifier",
            "void": "storage.type",
            "f": "entity.name",
            "fixed4": "storage.type",
            "reduce for": "keyword.control",
            "clamp": "entity.name",
            "1e-3f": "constant.numeric",
            "// out": "comment.line",
        }
        self.assertEqual(self.scopes(line), expected)
        self.assertEqual(self.scopes("g[][] : clamp,"), {"clamp": "constant.language"})
