"""JSON Schemas for `data`: which are safe to run, and running them."""

from memorix_data.metadata.schemas.graph import Allowance
from memorix_data.metadata.schemas.running import compile_schema, schema_faults

__all__ = ["Allowance", "compile_schema", "schema_faults"]
