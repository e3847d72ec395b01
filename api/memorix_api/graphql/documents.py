"""Parsing a GraphQL document within limits that bound the work of validating and running it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import orjson
from graphql import (
    DocumentNode,
    ExecutableDefinitionNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    InlineFragmentNode,
    Lexer,
    SelectionNode,
    SelectionSetNode,
    Source,
    TokenKind,
    parse,
)

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format import decimals
from memorix_data.format.limits import MIB, Limit
from memorix_data.format.values import JsonObject, check_storable

LONGEST_DOCUMENT = MIB
MOST_TOKENS = 10_000
MOST_SELECTIONS = 1000
MOST_ALIASES = 50
MOST_REPEATS = 8
DEEPEST_SELECTION = 20
"""The standard introspection query has to fit."""

_DEEPEST_BRACKET = Limit.NESTING.most + DEEPEST_SELECTION
_NESTING = {TokenKind.BRACE_L: 1, TokenKind.BRACKET_L: 1, TokenKind.BRACE_R: -1, TokenKind.BRACKET_R: -1}


@dataclass(frozen=True, slots=True)
class Document:
    tree: DocumentNode
    mentions: Mapping[str, int]
    """How often each variable is named, its definition included."""

    def check_variables(self, variables: JsonObject) -> None:
        """A variable used many times must not make more than one body could have sent."""
        size = 0
        for name, count in self.mentions.items():
            if count > 2 and name in variables:
                check_storable(variables[name], Code.BAD_REQUEST, at=pointer("variables", name))
                size += (count - 1) * len(orjson.dumps(variables[name]))
        Limit.BODY.check(size, "/variables")

    def warnings(self) -> list[Issue]:
        """For the literals that a double cannot hold."""
        found: list[Issue] = []
        token = self.tree.loc.start_token if self.tree.loc else None
        while token and len(found) < decimals.MOST_WARNINGS:
            if (
                token.kind is TokenKind.FLOAT
                and token.value
                and decimals.is_rounded(token.value, float(token.value))
            ):
                place = f"at line {token.line}, column {token.column}, "
                found.append(decimals.warning("/query", token.value, place))
            token = token.next
        return found


def parse_document(text: str) -> Document:
    """Raises LIMIT_EXCEEDED, or graphql's own syntax error."""
    _check(len(text), LONGEST_DOCUMENT, "characters; send large values as variables")
    mentions = _scan(text)
    tree = parse(text)
    _check_selections(tree)
    return Document(tree, mentions)


def _check(amount: int, most: int, unit: str) -> None:
    if amount > most:
        raise MemorixError.at(Code.LIMIT_EXCEEDED, "/query", f"a document has at most {most:,} {unit}")


def _scan(text: str) -> Counter[str]:
    """Runs before the parser, which recurses at every bracket."""
    lexer, mentions = Lexer(Source(text)), Counter[str]()
    token, previous = lexer.token, TokenKind.SOF
    tokens = depth = 0
    # Unlike `advance`, this meets each comment, so that comments count too.
    while (token := lexer.read_next_token(token.end)).kind is not TokenKind.EOF:
        tokens += 1
        depth += _NESTING.get(token.kind, 0)
        _check(tokens, MOST_TOKENS, "tokens; send large values as variables")
        if depth > _DEEPEST_BRACKET:
            raise Limit.NESTING.exceeded("/query")
        if token.kind is not TokenKind.COMMENT:
            if previous is TokenKind.DOLLAR:
                mentions[token.value or ""] += 1
            previous = token.kind
    return mentions


def _check_selections(tree: DocumentNode) -> None:
    fragments = {
        each.name.value: each for each in tree.definitions if isinstance(each, FragmentDefinitionNode)
    }
    selections = 0
    for definition in tree.definitions:
        if not isinstance(definition, ExecutableDefinitionNode):
            continue
        aliases, repeats = 0, Counter[tuple[str, ...]]()
        for place, selection in _expanded(definition.selection_set, fragments, (), 1):
            selections += 1
            _check(selections, MOST_SELECTIONS, "selections, with its fragments spread")
            if isinstance(selection, FieldNode):
                aliases += selection.alias is not None
                repeats[place] += 1
                _check(aliases, MOST_ALIASES, "aliases in one operation")
                # Validation compares every two fields that answer to one name.
                _check(repeats[place], MOST_REPEATS, "repeats of one field")


def _expanded(
    within: SelectionSetNode, fragments: Mapping[str, FragmentDefinitionNode], at: tuple[str, ...], depth: int
) -> Iterator[tuple[tuple[str, ...], SelectionNode]]:
    """Each selection with its place in the reply. A fragment counts as a level, so a cycle ends too."""
    _check(depth, DEEPEST_SELECTION, "levels of selections and fragments")
    for selection in within.selections:
        place, inner = at, None
        match selection:
            case FieldNode():
                place, inner = (*at, (selection.alias or selection.name).value), selection.selection_set
            case InlineFragmentNode():
                inner = selection.selection_set
            case FragmentSpreadNode() if selection.name.value in fragments:
                inner = fragments[selection.name.value].selection_set
        yield place, selection
        if inner:
            yield from _expanded(inner, fragments, place, depth + 1)
