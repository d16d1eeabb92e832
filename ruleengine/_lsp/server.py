"""Speaks the Language Server Protocol over standard input and output."""

import asyncio
import contextlib
import io
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import TextDocument

from .._diagnostics import Diagnostic, Error, RulesError, diagnose
from .._lint.checker import check_parsed
from .._lint.settings import settings_for
from .._source import Source, Span
from .._syntax.formatter import formatted
from .._syntax.imports import bundled, files_in, read, refuse_oversized
from .._verify.symbolic.budget import stopped_by
from .analysis import Analysis, parsed_with
from .symbols import Mention

# Typing pauses this long before the checks of meaning start.
_PAUSE_SECONDS = 0.3
_REQUEST_FAILED = -32803
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_KINDS = {
    "predicate": types.CompletionItemKind.Function,
    "type": types.CompletionItemKind.Class,
    "constant": types.CompletionItemKind.EnumMember,
    "variable": types.CompletionItemKind.Variable,
    "keyword": types.CompletionItemKind.Keyword,
}


def _lines(document: TextDocument) -> tuple[str, ...]:
    return tuple(io.StringIO(document.source, newline=""))


# pygls also ends a line at a form feed or U+2028. The protocol does not, so edits would go astray.
TextDocument.lines = property(_lines)  # type: ignore[method-assign, assignment]


class RulesServer(LanguageServer):
    def __init__(self) -> None:
        super().__init__("ruleengine", version("ruleengine-nesy"))
        self.is_shut_down = False
        self.checking: asyncio.Task[None] | None = None
        # The quick checks have a thread of their own, so that they never wait for a proof.
        self.checkers = {thorough: ThreadPoolExecutor(1) for thorough in (False, True)}

    def source(self, uri: str) -> Source:
        text, path = self.workspace.get_text_document(uri).source, to_fs_path(uri)
        return Source(Path(path).name, text, Path(path).resolve()) if path else Source(uri, text)

    def documents(self) -> dict[str, TextDocument]:
        """Return the open documents under the editor's own spelling, which pygls does not keep."""
        return {document.uri: document for document in self.workspace.text_documents.values()}

    def open_files(self) -> dict[Path, str]:
        """Return the editor's address of each open file."""
        paths = {uri: to_fs_path(uri) for uri in self.documents()}
        return {Path(path).resolve(): uri for uri, path in paths.items() if path}

    def unsaved(self) -> dict[Path, str]:
        documents = self.documents()
        return {path: documents[uri].source for path, uri in self.open_files().items()}

    def analysis_at(self, uri: str, position: types.Position) -> tuple[Analysis, int]:
        source = self.source(uri)
        line = min(position.line, len(source.lines) - 1)
        text, codec = source.lines[line], self.workspace.position_codec
        units = accumulate(map(codec.client_num_units, text))
        column = sum(count <= position.character for count in units)
        return Analysis(source, self.unsaved()), source.line_starts[line] + column

    def range(self, span: Span) -> types.Range:
        def position(offset: int) -> types.Position:
            line, column = span.source.position(offset)
            before = span.source.lines[line - 1][: column - 1]
            return types.Position(line - 1, self.workspace.position_codec.client_num_units(before))

        return types.Range(position(span.start), position(span.end))

    def location(self, span: Span) -> types.Location:
        path = span.source.path
        uri = self.open_files().get(path) or from_fs_path(str(path)) if path else None
        return types.Location(uri or span.source.name, self.range(span))

    def everywhere(self, analysis: Analysis, mention: Mention) -> Iterator[Analysis]:
        """Yield this analysis, and those of the workspace's files that share the definition."""
        yield analysis
        if mention.symbol.kind == "variable":
            return
        homes = {m.span.source.path for m in analysis.of(mention.symbol) if m.defines}
        unsaved, root = self.unsaved(), self.workspace.root_path
        paths = {*unsaved, *(path.resolve() for path in (files_in(Path(root)) if root else ()))}
        for path in sorted(paths - {analysis.source.path}):
            with contextlib.suppress(Error):
                name = path.name
                source = Source(name, unsaved[path], path) if path in unsaved else read(path, name)
                if re.search(r'\bimport\s*"', source.text):
                    other = Analysis(source, unsaved)
                    if homes & {imported.path for imported in other.program.parsed.imports}:
                        yield other

    async def check_open_files(self, first: str) -> None:
        """Publish the quick checks of the edited file, then after a pause all checks of all."""
        others = [uri for uri in self.documents() if uri != first]
        for uri, thorough in [(first, False), (first, True), *((uri, True) for uri in others)]:
            if uri not in self.documents():
                continue
            source, edition = self.source(uri), self.documents()[uri].version
            is_stale, checker = threading.Event(), self.checkers[thorough]
            job = checker.submit(_diagnostics, source, self.unsaved(), thorough, is_stale)
            try:
                found = [self._as_published(d, source) for d in await asyncio.wrap_future(job)]
            finally:
                is_stale.set()
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(uri, found, edition)
            )
            await asyncio.sleep(0 if thorough else _PAUSE_SECONDS)

    def _as_published(self, diagnostic: Diagnostic, source: Source) -> types.Diagnostic:
        span, message, related = diagnostic._span, diagnostic.message, diagnostic._related
        if span.source.name != source.name:
            # A mistake in an import is shown at the top of the importing file.
            message, related = f"{span.place}: {message}", ((span, "here"), *related)
            span = Span(source, 0, len(source.lines[0]))
        return types.Diagnostic(
            range=self.range(span),
            message=message,
            severity=_SEVERITIES[diagnostic.severity],
            code=diagnostic.code,
            source="ruleengine",
            related_information=[
                types.DiagnosticRelatedInformation(self.location(place), label)
                for place, label in related
            ],
        )


def _diagnostics(
    source: Source, unsaved: dict[Path, str], thorough: bool, is_stale: threading.Event
) -> list[Diagnostic]:
    try:
        refuse_oversized(source.name, len(source.text))
        settings = settings_for(source.path.parent if source.path else Path())
        parsed, sizes_for = parsed_with(source, unsaved), settings.sizes_for
        with stopped_by(is_stale):
            report = check_parsed(parsed, sizes_for, settings.codes, thorough, rows=settings.rows)
        return report.diagnostics
    except RulesError as error:
        return error.diagnostics
    except Error as error:
        return [diagnose("syntax", Span(source, 0, 0), str(error))]


server = RulesServer()
Edited = (
    types.DidOpenTextDocumentParams
    | types.DidChangeTextDocumentParams
    | types.DidSaveTextDocumentParams
)


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def edited(params: Edited) -> None:
    if server.checking:
        server.checking.cancel()
    server.checking = asyncio.ensure_future(server.check_open_files(params.text_document.uri))


@server.feature(types.SHUTDOWN)
def shutdown(params: None) -> None:
    server.is_shut_down = True
    if server.checking:
        server.checking.cancel()


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(params.text_document.uri, [])
    )


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    analysis, offset = server.analysis_at(params.text_document.uri, params.position)
    mention = analysis.at(offset)
    if (
        not mention
        or mention.symbol.kind == "variable"
        or not (text := analysis.description(mention.symbol))
    ):
        return None
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    contents = types.MarkupContent(types.MarkupKind.Markdown, f"{fence}rules\n{text}\n{fence}")
    return types.Hover(contents, server.range(mention.span))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> list[types.Location]:
    analysis, offset = server.analysis_at(params.text_document.uri, params.position)
    return list(map(server.location, analysis.definitions(offset)))


def _all_mentions(analyses: list[Analysis], mention: Mention) -> list[Mention]:
    found = (m for analysis in analyses for m in analysis.of(mention.symbol))
    return list({(m.span.source.path, m.span.start): m for m in found}.values())


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def references(params: types.ReferenceParams) -> list[types.Location]:
    analysis, offset = server.analysis_at(params.text_document.uri, params.position)
    mention = analysis.at(offset)
    found = _all_mentions(list(server.everywhere(analysis, mention)), mention) if mention else []
    wanted = params.context.include_declaration
    return [server.location(m.span) for m in found if wanted or not m.defines]


@server.feature(types.TEXT_DOCUMENT_COMPLETION)
def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    analysis, offset = server.analysis_at(params.text_document.uri, params.position)
    if re.search(r'import\s*"[^"\n]*\Z', analysis.source.text[:offset]):
        return [
            types.CompletionItem(name, kind=types.CompletionItemKind.Module) for name in bundled()
        ]
    words = analysis.completions(offset).items()
    return [
        types.CompletionItem(word, kind=_KINDS[kind], detail=detail)
        for word, (kind, detail) in words
    ]


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename(params: types.RenameParams) -> types.WorkspaceEdit | None:
    analysis, offset = server.analysis_at(params.text_document.uri, params.position)
    if not (mention := analysis.at(offset)):
        return None
    analyses = list(server.everywhere(analysis, mention))
    found = _all_mentions(analyses, mention)
    try:
        for each in analyses:
            each.check_new_name(mention.symbol, params.new_name)
        if not any(m.defines for m in found) or any(m.span.source.name in bundled() for m in found):
            raise Error(f"`{mention.symbol.name}` is not defined in your own files")
    except Error as error:
        raise JsonRpcException(f"cannot rename: {error}", _REQUEST_FAILED) from None
    changes: dict[str, list[types.TextEdit]] = {}
    for place in (server.location(m.span) for m in found):
        changes.setdefault(place.uri, []).append(types.TextEdit(place.range, params.new_name))
    return types.WorkspaceEdit(changes)


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    source = server.source(params.text_document.uri)
    try:
        text = formatted(source)
    except RulesError:
        return None
    whole = server.range(Span(source, 0, len(source.text)))
    return [] if text == source.text else [types.TextEdit(whole, text)]
