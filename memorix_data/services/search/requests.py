"""The parameters of the routes that list."""

from typing import Literal

from pydantic import Field

from memorix_data.format.shapes import PageSize, Shape, Text
from memorix_data.grammar.query import DEFAULT_LIMIT


class Paging(Shape):
    limit: PageSize | None = Field(None, description=f"{DEFAULT_LIMIT} by default, or a view's own.")
    cursor: str | None = None


class Listing(Paging):
    object_type: str
    content_type: str | None = Field(None, description="The leading content type by default.")
    record_id: Text | None = None
    variant: str | None = Field(None, description="Every variant by default.")
    subject_record_id: Text | None = Field(None, alias="subject.recordId")
    state: Literal["active", "archived", "superseded", "deleted"] | None = Field(
        None, description="Every state but `deleted` by default."
    )
    markdown: bool = False


class EdgeListing(Paging):
    record_id: Text | None = None
    object_type: str | None = Field(None, description="Narrows `recordId` to one object type.")
    relationship_definition_id: str | None = None
    direction: Literal["out", "in", "both"] = Field("both", description="As seen from `recordId`.")
