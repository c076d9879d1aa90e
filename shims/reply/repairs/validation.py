"""Where a tool's schema refuses a call's arguments, as the jsonschema library judges it.

The library is slow to load and to run, so it is asked only about a call that is about to be changed.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from shims.model import Json

Path = tuple[str | int, ...]  # of keys and list positions, from the top of the arguments

# References can go round in a circle, or double the work at each step.
_MAX_REFERENCE_DEPTH = 32
_MAX_REFERENCES = 5000


class Validator:
    def __init__(self, schema: Json) -> None:
        self._schema = schema
        self._depth = 0
        self._references = 0

    def refused_places(self, arguments: Json) -> set[Path]:
        """Empty if the schema accepts them, and also if it cannot be applied, since then nothing is proven."""
        self._depth = self._references = 0
        try:
            errors = list(self._validator.iter_errors(arguments))
        except Exception:  # a client's schema may hold anything, and the library fails on it in many ways
            return set()
        places: set[Path] = set()
        while errors:
            error = errors.pop()
            places.add(tuple(error.absolute_path))
            errors += error.context  # what each choice of a union has against the value
        return places

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        draft = validators.validator_for(self._schema, default=Draft202012Validator)
        references = draft.VALIDATORS.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}
        bounded = validators.extend(draft, {name: self._bounded(draft.VALIDATORS[name]) for name in references})
        # A reference to a schema that names its draft would be followed by the library's own class, with no bounds.
        schema = {key: value for key, value in self._schema.items() if key != "$schema"}
        return bounded(schema, registry=Registry())  # the default registry fetches remote references

    def _bounded(self, follow: Any) -> Any:
        def follow_within_bounds(*arguments: Any) -> Iterator[Any]:
            self._depth += 1
            self._references += 1
            if self._depth > _MAX_REFERENCE_DEPTH or self._references > _MAX_REFERENCES:
                raise RecursionError
            errors = list(follow(*arguments))
            self._depth -= 1
            return iter(errors)

        return follow_within_bounds
