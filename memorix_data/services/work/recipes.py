"""From a request to the queue that it names, with what its targets are made from."""

from collections.abc import Sequence

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import checked_key
from memorix_data.format.limits import Limit
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.functions import function_answering, function_named
from memorix_data.metadata.visible import Visible
from memorix_data.rules.work import Queue, Standing
from memorix_data.services.search.pages import PAGE_BYTES
from memorix_data.services.work.shapes import QueueRequest
from memorix_data.storage.work.inputs import FromReads, FromSources, Recipe


def _bad(at: str, message: str) -> MemorixError:
    return MemorixError.at(Code.BAD_REQUEST, at, message)


def target_of(visible: Visible, request: QueueRequest) -> tuple[ContentType, str]:
    if request.agent_id is not None or request.function_id is not None:
        if request.agent_id is None or request.function_id is None:
            raise _bad("/agentId" if request.agent_id is None else "/functionId", "this key is required")
        function = function_named(visible, request.agent_id, request.function_id, request.object_type)
        if request.content_type not in (None, function.target.id):
            raise _bad("/contentType", f"a function answers in {function.target.id!r}")
        if request.variant not in (None, function.variant):
            raise _bad("/variant", f"this function answers in the variant {function.variant!r}")
        return function.target, function.variant
    if request.object_type is None or request.content_type is None:
        at = "/objectType" if request.object_type is None else "/contentType"
        raise _bad(at, "name a queue by objectType and contentType, or by agentId and functionId")
    target = visible.route(request.object_type, request.content_type)
    variant = target.default_variant if request.variant is None else request.variant
    if target.discriminator and not variant:
        raise _bad(
            "/variant", f"{target.id!r} has a discriminator, so name the variant that the skill writes"
        )
    if variant and not target.discriminator:
        raise _bad("/variant", f"{target.id!r} has no discriminator, so it has no variants")
    return target, checked_key(variant, Limit.VARIANT, "/variant")


def recipe_of(visible: Visible, target: ContentType, variant: str, names: Sequence[str] | None) -> Recipe:
    if function := function_answering(visible, target, variant):
        if names:
            raise _bad("/source", f"this queue answers the function {function.id!r}, which has its own reads")
        return FromReads(function)
    if not names:
        raise _bad("/source", "this key is required")
    sources = tuple(visible.route(target.object_type, name) for name in dict.fromkeys(names))
    if target in sources and target.default_variant in ("", variant):
        raise _bad("/source", "a skill cannot read the row that it writes, since it would never be done")
    return FromSources(target, variant, sources)


def recipe_for(visible: Visible, queue: Queue) -> Recipe | None:
    """A stored queue's, unless the caller does not see its target, or the packs no longer allow it."""
    try:
        target = visible.route(queue.object_type, queue.content_type)
        whole = Visible(visible.catalog)
        names = (
            None if function_answering(whole, target, queue.variant) else [name for name, _ in queue.sources]
        )
        return recipe_of(whole, target, queue.variant, names)
    except MemorixError:
        return None


def excess_of(standing: Standing) -> MemorixError | None:
    """Why one reply cannot hold a task's inputs."""
    if len(standing.inputs) > Limit.INPUTS.most:
        return Limit.INPUTS.exceeded()
    return Limit.PAGE.exceeded() if standing.size > PAGE_BYTES else None
