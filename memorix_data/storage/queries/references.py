"""The edges that a field with `refersTo` makes. They are not stored: they are read from the rows."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing

from memorix_data.format.address import Address, Subject
from memorix_data.format.paths import path_text
from memorix_data.format.values import Json
from memorix_data.grammar.predicates import AnyOf, Comparison, SomeElement, Term
from memorix_data.metadata.catalog import Side
from memorix_data.operators.expressions import is_plain
from memorix_data.planning.plan import Reference, Source
from memorix_data.rules.discovery import found_values, relationship_id
from memorix_data.storage.layout import address_key, split_row_key
from memorix_data.storage.queries.edges import Edge, EdgeKey
from memorix_data.storage.queries.rows import Wanted, in_address_order
from memorix_data.storage.queries.subjects import Subjects, by_object_type


async def reference_edges(
    known: Subjects, reference: Reference, near: Side, subjects: Collection[Subject]
) -> AsyncGenerator[list[Edge], None]:
    """Those that have one of `subjects` at the `near` end, a batch at a time."""
    holder, path, field = reference.holder, reference.path, path_text(reference.path)
    if near == "from":
        source = Source(holder, record_ids=by_object_type(subjects).get(holder.object_type, frozenset()))
    else:
        names = await known.names_of([each for each in subjects if each.object_type == reference.target])
        values = [each for name in set().union(*names.values()) for each in _spellings(name)]
        held = (
            Comparison(Term(path), "in", values),
            SomeElement(Term(path), Comparison(Term(()), "in", values)),
        )
        source = Source(holder, where=AnyOf(held))
    wanted = Wanted(fields=(".".join(path) if is_plain(path) else path[0],))
    async with aclosing(in_address_order(known.read, source, wanted)) as batches:
        async for rows in batches:
            found = {
                Address(holder.object_type, holder.id, *split_row_key(row["_id"])): found_values(row, path)
                for row in rows
            }
            named = await known.named(set().union(*found.values()), [reference.target])
            yield [
                Edge(
                    EdgeKey(
                        holder.category,
                        relationship_id(path, *at, *target),
                        Subject(at.object_type, at.record_id),
                        target,
                    ),
                    {"relationshipDefinitionId": field, "address": address_key(at)},
                )
                for at, texts in found.items()
                for target in dict.fromkeys(each for text in texts for each in named[text])
                if near == "from" or target in subjects
            ]


def _spellings(name: str) -> list[Json]:
    """A row may hold an id as an integer."""
    is_integer = name.isascii() and name.removeprefix("-").isdigit() and len(name) < 21
    return [name, int(name)] if is_integer and abs(int(name)) < 2**63 else [name]
