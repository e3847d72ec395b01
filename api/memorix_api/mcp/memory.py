"""The tools with which an agent starts from nothing: notes, and types of its own."""

from memorix_api.mcp.fitting import Listing
from memorix_api.mcp.tools import Effect, Memory, Result, tool
from memorix_data.format.shapes import parse
from memorix_data.format.values import JsonObject
from memorix_data.metadata.declaring import TypeDeclaration
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.notes import NewNote, Question


@tool("remember", NewNote, Effect.ADDS_OR_OVERWRITES, Memory.NONE)
async def remember(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Keep a note for later. Returns {id}; hadron_delete_object forgets it. The same `key` replaces it."""
    return await runtime.notes.remember(scope, parse(NewNote, arguments))


@tool("recall", Question, Effect.READS, Memory.NONE)
async def recall(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Search your notes, best first. A text with … is a part; hadron_get_object has it whole."""
    return Listing(await runtime.notes.recall(scope, parse(Question, arguments)), ["items"], "add tags")


@tool("declareType", TypeDeclaration, Effect.DECLARES, Memory.NONE)
async def declare_type(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Add a type, fields or relationships to an agent's pack, which is made if absent. It removes nothing.
    Returns the memoryUrn for hadron_create_object.
    """
    return await runtime.declaring.declare(scope, parse(TypeDeclaration, arguments))


TOOLS = (remember, recall, declare_type)
