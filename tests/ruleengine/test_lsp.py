import asyncio
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

LIBRARY = "% A direct link.\nedge(a, b).\n"
MAIN = "import \"./library.rules\".\nname('😀'). path(X,Y) :- edge(X, Y).\nq :- paht(a, b).\n"


async def converse(folder):
    (folder / "library.rules").write_text(LIBRARY)
    (folder / "other.rules").write_text('import "./library.rules".\nr :- edge(_, _).\n')
    uri, published = (folder / "main.rules").as_uri(), asyncio.Queue()
    document = types.TextDocumentIdentifier(uri)
    client = LanguageClient("test", "1")
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: published.put_nowait(params)
    )
    await client.start_io(sys.executable, "-m", "ruleengine", "lsp")
    try:
        await client.initialize_async(
            types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri())
        )
        client.initialized(types.InitializedParams())
        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "rules", 1, MAIN))
        )
        [found] = (await published.get()).diagnostics
        assert (found.code, found.range.start) == ("undefined-predicate", types.Position(2, 5))

        fix = types.TextDocumentContentChangePartial(found.range, "path")
        fail = types.TextDocumentContentChangePartial(
            types.Range(*[types.Position(3, 0)] * 2), 'test "t" { expect \\+ q. }\n'
        )
        client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(2, uri), [fix, fail]
            )
        )
        while (news := await published.get()).version != 2 or not news.diagnostics:
            pass
        assert [d.code for d in news.diagnostics] == ["failed-test"]

        on_edge = types.Position(1, 26)  # the emoji is two UTF-16 units
        hover = await client.text_document_hover_async(types.HoverParams(document, on_edge))
        assert "A direct link." in hover.contents.value and hover.range.start.character == 25
        [place] = await client.text_document_definition_async(
            types.DefinitionParams(document, on_edge)
        )
        assert (place.uri, place.range.start.line) == ((folder / "library.rules").as_uri(), 1)
        uses = await client.text_document_references_async(
            types.ReferenceParams(types.ReferenceContext(False), document, on_edge)
        )
        assert sorted(use.uri.rpartition("/")[2] for use in uses) == ["main.rules", "other.rules"]
        words = await client.text_document_completion_async(
            types.CompletionParams(document, on_edge)
        )
        assert {"edge", "path", "X", "between"} <= {word.label for word in words}

        edit = await client.text_document_rename_async(
            types.RenameParams(document, on_edge, "link")
        )
        assert len(edit.changes) == 3
        edit = await client.text_document_rename_async(
            types.RenameParams(document, types.Position(1, 17), "From")
        )
        assert [change.range.start.character for change in edit.changes[uri]] == [17, 30]
        with pytest.raises(JsonRpcException, match="already in use"):
            await client.text_document_rename_async(types.RenameParams(document, on_edge, "path"))
        [tidy] = await client.text_document_formatting_async(
            types.DocumentFormattingParams(document, types.FormattingOptions(4, True))
        )
        assert "path(X, Y)" in tidy.new_text
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


def test_an_editing_session_over_stdio(tmp_path):
    asyncio.run(asyncio.wait_for(converse(tmp_path), 60))


async def converse_about_odd_text(folder):
    (folder := folder / "my rules%").mkdir()
    uri, published = (folder / "main.rules").as_uri().replace("main", "m%61in"), asyncio.Queue()
    text, document = (
        "% a\x0cb\u2028c\x0c\nfunction f/1.\np(f(1)):-qq.\nq.\n",
        types.TextDocumentIdentifier(uri),
    )
    client = LanguageClient("test", "1")
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda news: published.put_nowait(news))
    await client.start_io(sys.executable, "-m", "ruleengine", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    item = types.TextDocumentItem(uri, "rules", 1, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    news = await published.get()
    assert (news.uri, news.diagnostics[0].range.start.line) == (uri, 2)
    fix = types.TextDocumentContentChangePartial(news.diagnostics[0].range, "q")
    edition = types.VersionedTextDocumentIdentifier(2, uri)
    client.text_document_did_change(types.DidChangeTextDocumentParams(edition, [fix]))
    renaming = types.RenameParams(document, types.Position(2, 2), "g")
    assert len((await client.text_document_rename_async(renaming)).changes[uri]) == 2
    [tidy] = await client.text_document_formatting_async(
        types.DocumentFormattingParams(document, types.FormattingOptions(4, True))
    )
    assert tidy.new_text == text.replace(":-qq", " :- q") and tidy.range.end.line == 4
    await client.shutdown_async(None)
    client.exit(None)
    assert await client._server.stderr.read() == b"" and await client._server.wait() == 0
    await client.stop()


def test_odd_addresses_and_characters_and_a_clean_exit(tmp_path):
    asyncio.run(asyncio.wait_for(converse_about_odd_text(tmp_path), 60))
