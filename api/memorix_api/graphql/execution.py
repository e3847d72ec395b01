"""Running a GraphQL request, and giving each of its errors one of the service's codes."""

import asyncio
from collections.abc import Iterator
from functools import lru_cache

import strawberry
from graphql import GraphQLError, build_schema, get_operation_ast, validate
from strawberry.extensions import SchemaExtension
from strawberry.scalars import JSON
from strawberry.schema.config import StrawberryConfig
from strawberry.types import ExecutionContext

from memorix_api.calls import Call
from memorix_api.gateway import as_refusal
from memorix_api.graphql import GraphqlRequest
from memorix_api.graphql.documents import Document, parse_document
from memorix_api.graphql.schema import JSON_SCALAR, Context, Mutation, Query
from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.values import JsonObject

_LONGEST_CACHED = 1024
_LONGEST_MESSAGE = 2000
_MOST_ERRORS = 10


class _AlreadyValidated(SchemaExtension):
    def on_parse(self) -> Iterator[None]:
        self.execution_context.graphql_document = self.execution_context.context.document
        self.execution_context.validation_rules = ()
        yield


class _Schema(strawberry.Schema):
    def process_errors(
        self, errors: list[GraphQLError], execution_context: ExecutionContext | None = None
    ) -> None:
        """Strawberry would log each error with the document, which holds records' content."""


SCHEMA = _Schema(
    Query, Mutation, extensions=[_AlreadyValidated], config=StrawberryConfig(scalar_map={JSON: JSON_SCALAR})
)
_FOR_VALIDATION = build_schema(SCHEMA.as_str())


async def execute(call: Call, request: GraphqlRequest, warnings: list[Issue]) -> JsonObject:
    """The reply has no `data` if nothing was run. The document's own warnings join `warnings`."""
    request_id = call.exchange.request_id
    text, variables, operation_name = request.query, request.variables or {}, request.operation_name or None
    try:
        if len(text) <= _LONGEST_CACHED:
            document, faults = _validated_once(text)
        else:
            document, faults = await asyncio.to_thread(_validated, text)
        if faults:
            return {"errors": [_entry(fault, request_id) for fault in faults]}
        if get_operation_ast(document.tree, operation_name) is None:
            message = "expected the name of one of the document's operations"
            raise MemorixError.at(Code.BAD_REQUEST, "/operationName", message)
        document.check_variables(variables)
        warnings += document.warnings()
    except GraphQLError as error:
        return {"errors": [_entry(error, request_id)]}
    except MemorixError as error:
        return {"errors": [_entry(GraphQLError(error.message, original_error=error), request_id)]}
    context = Context(
        call.runtime.objects, call.scope, document.tree, warnings, (request.extensions or {}).get("runId")
    )
    result = await SCHEMA.execute(text, variables, context, operation_name=operation_name)
    if not result.errors:
        return {"data": result.data}
    errors = [_entry(error, request_id) for error in result.errors]
    return (
        {"data": result.data, "errors": errors}
        if any("path" in each for each in errors)
        else {"errors": errors}
    )


def _validated(text: str) -> tuple[Document, list[GraphQLError]]:
    document = parse_document(text)
    faults = validate(_FOR_VALIDATION, document.tree, max_errors=_MOST_ERRORS)
    # Whatever a scalar raised on reading a literal is the document's fault, so the cause is dropped.
    return document, [GraphQLError(each.message, each.nodes) for each in faults]


_validated_once = lru_cache(maxsize=256)(_validated)


def _entry(error: GraphQLError, request_id: str) -> JsonObject:
    """A GraphQL error whose `extensions` hold what a REST error holds."""
    cause: Exception = error
    while isinstance(cause, GraphQLError) and cause.original_error:
        cause = cause.original_error
    if isinstance(cause, GraphQLError):
        body = MemorixError(Code.BAD_REQUEST, error.message[:_LONGEST_MESSAGE]).to_json()
        body["next"] = "Correct the document or its variables; introspection gives the schema."
    else:
        body = as_refusal(cause, request_id).to_json()
    return {
        **error.formatted,
        "message": body.pop("message"),
        "extensions": body | {"request_id": request_id},
    }
