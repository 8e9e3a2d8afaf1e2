"""The base of every group of settings, and errors that name the key, the value and the remedy."""

from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from panjen_engine.errors import ConfigError, shortened, suggestion

S = TypeVar("S", bound="Section")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def listed(value: Any) -> Any:
    """Let one name stand for a list of one."""
    return [] if value is None else [value] if isinstance(value, str | int | float) else value


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]


def validated(section: type[S], settings: Any, where: str = "") -> S:
    """`where` is put before each key in a message, as in 'config.yaml: '."""
    try:
        return section.model_validate(settings)
    except ValidationError as invalid:
        # A misspelt key also shows as a missing one; the misspelling is the cause.
        errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise ConfigError(where + _explain(section, errors[0])) from None


def _explain(section: type[Section], error: Any) -> str:
    path = [str(step) for step in error["loc"] if not isinstance(step, int)]
    key, value = ".".join(path) or "the top level", shortened(repr(error["input"]))
    if error["type"] == "extra_forbidden":
        return f"{key} is not a setting. {suggestion(path[-1], _keys_at(section, path[:-1]))}"
    if error["type"] == "missing":
        return f"{key} is required. Add it."
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}" if path else str(error["ctx"]["error"])
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} is {value}, but it should hold keys and values, as in {{key: value}}."
    wanted = error["msg"].replace("Input should", "it should").replace("a valid tuple", "a list")
    return f"{key} is {value}, but {wanted[0].lower()}{wanted[1:]}."


def _keys_at(section: Any, path: list[str]) -> list[str]:
    for step in path:
        if step in section.model_fields:
            section = section_in(section.model_fields[step].annotation) or section
    return list(section.model_fields)


def section_in(annotation: Any) -> type[Section] | None:
    """The group of settings that a type holds, if any."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)
