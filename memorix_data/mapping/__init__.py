"""The mapping language: validate a declaration, compile it once, run it on many inputs."""

from memorix_data.mapping.budget import Budget
from memorix_data.mapping.compiled import CompiledMapping, Simulation, compile_mapping
from memorix_data.mapping.conversions import is_whole_decimal
from memorix_data.mapping.validation import paths_read, validate_mapping

__all__ = [
    "Budget",
    "CompiledMapping",
    "Simulation",
    "compile_mapping",
    "is_whole_decimal",
    "paths_read",
    "validate_mapping",
]
