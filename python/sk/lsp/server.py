"""Answers an editor's requests, over standard input and output."""

import argparse
import asyncio
import os

from lsprotocol import types
from pygls.lsp.server import LanguageServer

import sk
from sk.lsp.document import Document
from sk.lsp.index import Definition
from sk.lsp.manual import describe_builtin

_PAUSE_IN_TYPING = 0.15  # seconds
_KINDS = {
    "routine": types.CompletionItemKind.Function,
    "builtin": types.CompletionItemKind.Function,
    "type": types.CompletionItemKind.Struct,
    "field": types.CompletionItemKind.Field,
    "constant": types.CompletionItemKind.Constant,
    "macro": types.CompletionItemKind.Constant,
}
_KEYWORDS = """auto break case const continue default do else enum fast for if iter kernel out
pipeline reduce return static struct switch template typedef typename typeof using void vout
while""".split()

server = LanguageServer("skc-lsp", sk.__version__)
documents: dict[str, Document] = {}
options: list[str] = []


def _renew(uri: str) -> Document:
    if uri in documents:
        documents[uri].close()
    root = server.workspace.root_path
    folder = root if root and os.path.isdir(root) else None
    documents[uri] = Document(server.workspace.get_text_document(uri), options, folder)
    return documents[uri]


def _current(uri: str) -> Document:
    """A request may overtake the handler of the change before it."""
    known = documents.get(uri)
    is_current = known and known.text == server.workspace.get_text_document(uri).source
    return known if known and is_current else _renew(uri)


async def _publish(document: Document) -> None:
    try:
        found = await document.diagnostics()
    except asyncio.CancelledError:
        return  # a later version has taken its place
    if documents.get(document.uri) is document:
        server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(document.uri, found, document.version)
        )


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
async def opened(params: types.DidOpenTextDocumentParams) -> None:
    await _publish(_renew(params.text_document.uri))


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
async def changed(params: types.DidChangeTextDocumentParams) -> None:
    document = _current(params.text_document.uri)
    await asyncio.sleep(_PAUSE_IN_TYPING)
    if documents.get(document.uri) is document:
        await _publish(document)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
async def saved(params: types.DidSaveTextDocumentParams) -> None:
    """Any open file may include the one that was saved."""
    others = [_renew(uri) for uri in list(documents) if uri != params.text_document.uri]
    await asyncio.gather(*map(_publish, others))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    if document := documents.pop(params.text_document.uri, None):
        document.close()
    server.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(params.text_document.uri, [])
    )


def _describe(found: Definition) -> types.MarkupContent:
    comment = describe_builtin(found.name) if found.kind == "builtin" else found.comment
    deduced = f"Its type is `{found.deduced}`." if found.deduced else None
    parts = [f"```sk\n{found.declaration}\n```", deduced, comment]
    return types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, parts)))


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    document = _current(params.text_document.uri)
    found = (await document.index()).resolve(*document.word_at(params.position))
    return types.Hover(_describe(found)) if found else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
async def definition(params: types.DefinitionParams) -> types.Location | None:
    document = _current(params.text_document.uri)
    index = await document.index()
    for file in index.files:
        if file.included_at == params.position.line + 1:
            return document.locate(file)
    found = index.resolve(*document.word_at(params.position))
    return document.locate_definition(index, found) if found else None


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
async def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    document = _current(params.text_document.uri)
    index = await document.index()
    _, place, before = document.word_at(params.position)
    items = [
        types.CompletionItem(
            name,
            kind=_KINDS.get(found.kind, types.CompletionItemKind.Variable),
            detail=found.declaration,
            documentation=found.comment,
        )
        for name, found in index.candidates(place, before).items()
        if not (index.is_in_library(found) and name.lower().startswith("sk_"))
    ]
    if not before.rstrip().endswith("."):
        items += [types.CompletionItem(w, kind=types.CompletionItemKind.Keyword) for w in _KEYWORDS]
    return items


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
async def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
    hints = await _current(params.text_document.uri).hints()
    return [h for h in hints if params.range.start.line <= h.position.line <= params.range.end.line]


def main() -> None:
    parser = argparse.ArgumentParser(
        "skc-lsp",
        description="The language server for SK. Other options, such as -I and -D, go to skc.",
        allow_abbrev=False,
    )
    parser.add_argument("--stdio", action="store_true", help="the only transport")
    parser.add_argument("--version", action="version", version=f"skc-lsp {sk.__version__}")
    options.extend(parser.parse_known_args()[1])
    server.start_io()


if __name__ == "__main__":
    main()
