"""Which fields of an event are read, and how. The model's settings build on these."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from stream_gd.config.expressions import (
    Node,
    Role,
    fields_read,
    parse_definitions,
    role_of_each,
    split_definitions,
)
from stream_gd.config.forecast import ForecastSettings
from stream_gd.config.values import Names, Repeatable, split_names

KAFKA_KEY = "@key"
"""The value of `--key` that means the record's own key."""

Roles = dict[str, set[Role]]
"""Fields of the event itself, and what each is read as."""


def _join_names(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _list_definitions(value: object) -> tuple[str, ...]:
    if isinstance(value, dict):
        value = [f"`{name}`={expression}" for name, expression in value.items()]
    texts = value if isinstance(value, list | tuple) else [value]
    return tuple(part for text in texts for part in split_definitions(str(text)))


JoinedNames = Annotated[str | None, BeforeValidator(_join_names)]
"""One field, or several that are read as one. It stays text as typed: `origin,dest`."""


class ValueSettings(BaseModel):
    """How values are read."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    derive: Annotated[
        tuple[str, ...], BeforeValidator(_list_definitions), Repeatable(";", "NAME=EXPRESSION")
    ] = Field(default=(), description="Compute a field from others: 'speed=km/hours'. Repeatable.")
    missing: Annotated[Names, BeforeValidator(lambda codes: str(_join_names(codes)))] = Field(
        default=(), description="Values that mean no reading, in features and labels: -9999,ERR."
    )
    timezone: str = Field(
        default="UTC",
        description="The zone of days and weeks, and of times that name none: Europe/Berlin.",
    )
    date_format: str | None = Field(
        default=None, description="How dates are written, if they read two ways: '%d/%m/%Y %H:%M'."
    )

    @property
    def derived(self) -> Mapping[str, Node]:
        return parse_definitions(self.derive)

    def sources(self, names: Iterable[str], role: Role = "as sent") -> Roles:
        """The event's own fields behind these names, of which some may be derived."""
        return self._sources([(name, role) for name in names])

    def _sources(self, reads: list[tuple[str, Role]]) -> Roles:
        roles: Roles = {}
        derived, seen = self.derived, set(reads)
        for name, role in reads:  # which grows
            if name not in derived:
                roles.setdefault(name, set()).add(role)
            elif new := [read for read in fields_read(derived[name], role) if read not in seen]:
                seen.update(new)
                reads += dict.fromkeys(new)
        return roles

    @model_validator(mode="after")
    def _check_definitions(self) -> Self:
        try:
            parse_definitions(self.derive)
        except ValueError as error:
            raise ValueError(f"--derive {error}") from None
        return self

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("must be a zone such as UTC or Europe/Berlin") from None
        return name

    @field_validator("date_format")
    @classmethod
    def _check_date_format(cls, text: str | None) -> str | None:
        example = datetime(2001, 2, 3, tzinfo=UTC)
        with suppress(ValueError, re.error):
            if text is None or datetime.strptime(f"{example:{text}}", text).year == example.year:
                return text
        raise ValueError("must be a strptime format with a year, such as '%d/%m/%Y %H:%M'")


class _FieldNames(BaseModel):
    """Apart from `FieldSettings` only so that these flags are listed first."""

    target: str = Field(min_length=1, description="The field to predict.")
    features: Names = Field(default=(), description="Numeric fields to predict it from: A,B.")
    categorical: Names = Field(default=(), description="Fields that get a weight per level: A,B.")
    groups: Names = Field(
        default=(), description="Fields whose levels each get a remembered effect: A,B."
    )
    id: Annotated[JoinedNames, Repeatable()] = Field(
        default=None, description="The field, or fields, that join a late label to its event."
    )
    key: Annotated[JoinedNames, Repeatable()] = Field(
        default=None,
        description=f"Keep a model per value of these fields, or of the Kafka key: {KAFKA_KEY}.",
    )
    time: Annotated[JoinedNames, Repeatable()] = Field(
        default=None,
        description="The event's time: a field, or Date,Time; by default the record's timestamp.",
    )
    sample_weight: str | None = Field(default=None, description="The field with each row's weight.")


class FieldSettings(ForecastSettings, ValueSettings, _FieldNames):
    """What is read from each event."""

    @property
    def id_fields(self) -> tuple[str, ...]:
        return split_names(self.id or "")

    @property
    def key_fields(self) -> tuple[str, ...]:
        """Empty under `@key` too, which is no field."""
        return () if self.key == KAFKA_KEY else split_names(self.key or "")

    @property
    def time_fields(self) -> tuple[str, ...]:
        return split_names(self.time or "")

    @property
    def input_fields(self) -> tuple[str, ...]:
        """What a prediction is made from."""
        return self.features + self.categorical

    @property
    def label_fields(self) -> Roles:
        """The event's own fields that the target is, or is derived from."""
        return self.sources([self.target], "number")

    @property
    def event_fields(self) -> Roles:
        """Every field that is read from the event itself."""
        weight = [self.sample_weight] if self.sample_weight else []
        texts = (*self.categorical, *self.groups, *self.key_fields, *self.id_fields)
        groups: list[tuple[Iterable[str], Role]] = [
            ((*self.features, self.target, *weight, *self.planned), "number"),
            (self.time_fields, role_of_each("time", len(self.time_fields))),
            (texts, "text"),
        ]
        return self._sources([(name, role) for names, role in groups for name in names])

    @property
    def request_fields(self) -> Roles:
        """The event's own fields that a prediction depends on."""
        inputs = (*self.input_fields, *self.groups)
        wanted = self.sources((*inputs, *self.key_fields, *self.time_fields))
        return {name: roles for name, roles in self.event_fields.items() if name in wanted}

    def definition(self, name: str) -> dict[str, Node]:
        """All that a derived field is computed by. If this changes, it is another field."""
        found: dict[str, Node] = {}
        for each in (names := [name]):  # which grows
            if each in self.derived and each not in found:
                found[each] = self.derived[each]
                names += [read for read, _ in fields_read(found[each], "as sent")]
        return found

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.target in (*self.input_fields, *self.groups):
            raise ValueError(f"--target {self.target!r} cannot also be a feature")
        counts = Counter(self.features + self.categorical)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"--features and --categorical name {repeated[0]!r} more than once")
        for flag, text in {"id": self.id, "key": self.key, "time": self.time}.items():
            if text and not split_names(text):
                raise ValueError(f"--{flag} must name a field")
        if KAFKA_KEY in self.key_fields:
            raise ValueError(f"--key {KAFKA_KEY} cannot be combined with fields")
        if len(self.time_fields) > 6:
            raise ValueError("--time takes at most year,month,day,hour,minute,second")
        return self

    @model_validator(mode="after")
    def _check_derived(self) -> Self:
        derived = self.derived
        for name in (*self.features, *self.planned, self.target, self.sample_weight or ""):
            if name in derived and derived[name].gives == "text":
                advice = "; give it to --categorical" * (name not in (self.target, *self.planned))
                raise ValueError(f"--derive {name} is text, not a number{advice}")
        if not self.label_fields:
            raise ValueError(f"--target {self.target!r} must be derived from some field")
        return self
