"""A field's `unique` and `strict`."""

from dataclasses import replace

from memorix_data.format.paths import Path, path_text
from memorix_data.grammar.predicates import Term
from memorix_data.metadata.catalog import ContentType, Field
from memorix_data.metadata.claims import Claim, Claims
from memorix_data.metadata.fields import MOST_INDEXES, field_path, indexable
from memorix_data.metadata.resolution import TIMES


def constrained(route: ContentType, owner: Claims) -> ContentType:
    """`owner` holds the object type as it is in the packs whose keys act. One pack's rule binds all."""
    unique, strict = _marked(route, owner, "unique"), _marked(route, owner, "strict")
    if not (unique or strict):
        return route
    terms = tuple(Term(each.path, TIMES.get(each.value_type)) for each in route.fields if each.path in unique)
    # Every write looks its unique values up, so their indexes come first.
    searched = indexable(Field(term.path, "") for term in terms)
    return replace(
        route,
        fields=tuple(replace(each, strict=each.path in strict) for each in route.fields),
        indexed=tuple(dict.fromkeys((*searched, *route.indexed)))[:MOST_INDEXES],
        unique=terms,
    )


def _marked(route: ContentType, owner: Claims, key: str) -> set[Path]:
    """Within a pack, the field that names the content type goes before the one that is on all of them."""
    given: dict[Path, list[Claim]] = {}
    for place in (route.id, None):
        for agent, declared in owner.claims:
            for field in declared.get("fields") or ():
                if isinstance(field.get(key), bool) and field.get("contentType") == place:
                    given.setdefault(field_path(field["path"]), []).append(Claim(agent, field))
    for path, claims in given.items():
        Claims(f"fields {path_text(path)!r} of {owner.what}", tuple(claims)).agree(key)
    return {path for path, claims in given.items() if claims[0].declaration[key]}
