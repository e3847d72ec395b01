"""What a grouping gathers of one collection's rows."""

from dataclasses import replace

from memorix_data.format.paths import Path
from memorix_data.grammar.grouping import GroupBy, Grouping, Measure
from memorix_data.grammar.predicates import RECORD_ID, Comparison, Leaf, SomeElement, Term, invalid, rewritten
from memorix_data.metadata.resolution import Resolver
from memorix_data.operators.buckets import Bucket, NumberBucket, TimeBucket
from memorix_data.operators.measures import SCALARS
from memorix_data.planning.plan import Aggregation, Measured, element_root, time_cast


def plan_aggregation(resolver: Resolver, grouping: Grouping) -> Aggregation:
    unwind = []
    for name in grouping.unwind:
        path = resolver.term(replace(name, cast="size"), frozenset({"number"})).path
        if any(len(earlier) > len(path) and earlier[: len(path)] == path for earlier in resolver.unwound):
            raise invalid(name.at, "an array comes before the paths that lead through it")
        unwind.append(_in_elements(resolver, path))
        resolver = replace(resolver, unwound=(*resolver.unwound, path))
    return Aggregation(
        tuple(_key(resolver, each) for each in grouping.keys),
        tuple(_measured(resolver, each) for each in grouping.measures.values()),
        tuple(unwind),
    )


def _in_elements(resolver: Resolver, path: Path) -> Path:
    """A path through an unwound array reads the element."""
    for index, array in reversed(list(enumerate(resolver.unwound))):
        if path[: len(array)] == array:
            return (element_root(index), *path[len(array) :])
    return path


def _moved(resolver: Resolver, term: Term) -> Term:
    return replace(term, path=_in_elements(resolver, term.path))


def _key(resolver: Resolver, key: GroupBy) -> tuple[Term, Bucket | None]:
    match bucket := key.bucket:
        case TimeBucket():
            term = resolver.term(key.name)
            resolver.mention(key.name, replace(term, cast="datetime"), frozenset({"number"}), key.name.at)
            if time_cast(term):  # the bucket reads the stored text itself
                term, bucket = Term(term.path), replace(bucket, of_days=term.cast == "date")
        case NumberBucket():
            term = resolver.term(key.name, frozenset({"number"}), as_stored=True)
        case None:
            term = resolver.term(key.name)
    return _moved(resolver, term), bucket


def _measured(resolver: Resolver, measure: Measure) -> Measured:
    def moved(leaf: Leaf) -> Leaf:
        return (
            replace(leaf, term=_moved(resolver, leaf.term))
            if isinstance(leaf, Comparison | SomeElement)
            else leaf
        )

    types = frozenset(SCALARS if measure.op in ("min", "max") else ())
    term = _moved(resolver, resolver.term(measure.name, types)) if measure.name else RECORD_ID
    return Measured(measure.op, term, rewritten(resolver.predicate(measure.where), moved))
