"""Schemas from the registry, each fetched once and turned into a function that reads a message."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from operator import itemgetter
from time import monotonic
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_gd.config.messages import MessageSettings
from stream_gd.errors import SettingError, StreamGdError, needs_extra
from stream_gd.formats.decode.projection import Projection
from stream_gd.formats.encode.prediction import Encoder
from stream_gd.formats.registry import RegistryUnavailable
from stream_gd.formats.rules.fields import ColumnSource
from stream_gd.formats.rules.values import Unreadable

Reader = Callable[[bytes], Any]
"""From what follows a message's schema id to a record, or to JSON text."""

_TIMEOUT = 5.0
_SUBJECT_NOT_FOUND, _SCHEMA_NOT_FOUND = 40401, 40403
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")
_ID_LENGTHS = {b"\x00": 5, b"\x01": 17}


class Registry:
    def __init__(self, settings: MessageSettings, fields: Collection[str]) -> None:
        self._fields = fields
        self._url = settings.schema_registry
        try:
            self._client = SchemaRegistryClient(_client_options(settings))
        except OSError as error:
            raise SettingError(f"--schema-registry-ca cannot be used: {error}") from None
        if settings.output_format == "avro":
            with needs_extra("--schema-registry", "avro"):
                import stream_gd.formats.encode.avro  # noqa: F401  # fail now if it is not installed
        self._readers: dict[tuple[str, bytes], Reader] = {}
        self._refusals: dict[tuple[str, bytes], str] = {}
        self._forbidden: set[str] = set()
        """Topics with an id among the refusals that was answered with 403."""
        self._deadline = 0.0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Around the reading of one poll, which may have to be tried several times.

        Junk can name any number of unknown schemas. An attempt gives up after a few seconds of
        asking, so that the caller stays responsive, and the next carries on from there.
        """
        self._deadline = monotonic() + _TIMEOUT
        try:
            yield
            self._refusals.clear()
        finally:
            refusals, self._refusals = self._refusals, {}
            while self._forbidden:
                self._check_access(self._forbidden.pop())
            self._refusals = refusals  # only if they can be believed

    def read(self, topic: str, value: bytes, header: bytes | None) -> Any:
        """A record, or JSON text. Each message is read with the schema that it was written with."""
        framed = value if header is None else header + value
        length = _ID_LENGTHS.get(framed[:1], 0)
        if not 0 < length <= len(framed):
            raise Unreadable("malformed", "the message has no whole schema id")
        schema_id = framed[:length]
        reader = self._readers.get((topic, schema_id)) or self._fetch(topic, schema_id)
        return reader(framed[length:])

    def read_all(
        self, topic: str, values: Sequence[Any], projection: Projection
    ) -> ColumnSource | None:
        """The usual poll, at once: sound Avro messages, all of one schema that is known by now."""
        starts = set() if None in values else set(map(itemgetter(slice(5)), values))
        reader = self._readers.get((topic, starts.pop())) if len(starts) == 1 else None
        read_all = getattr(reader, "read_all", None)
        return read_all(map(itemgetter(slice(5, None)), values), projection) if read_all else None

    def avro_writer(self, topic: str, passed: Collection[str]) -> Encoder:
        from stream_gd.formats.encode import avro

        subject = f"{topic}-value"
        with self._asking():
            try:
                number = self._client.register_schema(subject, Schema(avro.PREDICTION, "AVRO"))
            except SchemaRegistryError as error:
                if error.http_status_code != 409:
                    raise
                raise SettingError(
                    f"the registry's subject {subject!r} holds a schema that predictions are not "
                    "compatible with; choose another --output-topic"
                ) from None
        return avro.writer(b"\x00" + number.to_bytes(4), passed)

    def _fetch(self, topic: str, schema_id: bytes) -> Reader:
        if (place := (topic, schema_id)) not in self._refusals:
            if monotonic() > self._deadline:
                raise RegistryUnavailable(f"still fetching schemas from {self._url}")
            try:
                self._readers[place] = self._compile(topic, schema_id)
                return self._readers[place]
            except Unreadable as error:
                self._refusals[place] = error.reason
        raise Unreadable("unknown_schema", self._refusals[place])

    def _compile(self, topic: str, schema_id: bytes) -> Reader:
        name = _name(schema_id)
        # An id is unique only within a schema context, and the subject says which.
        subject: str | None = f"{topic}-value"
        try:
            schema = self._schema(topic, name, subject)
        except Unreadable:  # its subject may be named after the record instead
            schema = self._schema(topic, name, subject := None)
        if schema.schema_type == "JSON":
            return bytes
        try:
            if schema.schema_type == "PROTOBUF":
                with needs_extra("--schema-registry", "protobuf"):
                    from stream_gd.formats.decode.protobuf import reader
                return reader(*self._descriptors(schema, name, subject))
            with needs_extra("--schema-registry", "avro"):
                from stream_gd.formats.decode.avro import AvroReader
            with self._asking():
                references = self._references(schema, None, {})
            return AvroReader(schema.schema_str or "", references, self._fields)
        except StreamGdError:
            raise
        except Exception as error:  # the parsers raise many kinds
            raise Unreadable("unknown_schema", f"schema {name} cannot be used: {error}") from None

    def _schema(self, topic: str, name: int | UUID, subject: str | None) -> Schema:
        unknown = f"the registry has no schema with the id {name}"
        if isinstance(name, int) and name >= 2**31:  # ids are signed, so it would get a bare 404
            raise Unreadable("unknown_schema", unknown)
        with self._asking():
            try:
                return self._get(name, subject, None)
            except SchemaRegistryError as error:
                # Any other 404 means a wrong URL, unless this is a registry too old to know GUIDs.
                if error.http_status_code == 403:
                    self._forbidden.add(topic)
                    unknown += " that this user may read"
                elif isinstance(name, UUID) and error.http_status_code == 404:
                    self._client.get_subjects(limit=1)
                elif error.error_code != _SCHEMA_NOT_FOUND:
                    raise
                raise Unreadable("unknown_schema", unknown) from None

    def _get(self, name: int | UUID, subject: str | None, form: str | None) -> Schema:
        # The client would answer from its cache whatever the form, and it caches bad answers too.
        self._client.clear_caches()
        if isinstance(name, UUID):
            schema = self._client.get_schema_by_guid(str(name), fmt=form)
        else:
            schema = self._client.get_schema(name, subject, fmt=form)
        if not schema.schema_str:
            raise ValueError("it holds no schema")
        return schema

    def _check_access(self, topic: str) -> None:
        """Redpanda answers 403 for an id that it lacks, just as for one that we may not read.

        The id is taken for junk only if the topic's other schemas, or its subject, can be read now.
        """
        subject = f"{topic}-value"
        known = [schema_id for own, schema_id in self._readers if own == topic]
        with self._asking():
            for schema_id, context in product(known[-1:], (subject, None)):
                with suppress(SchemaRegistryError):
                    self._get(_name(schema_id), context, None)
                    return
            self._client.clear_caches()
            try:
                self._client.get_latest_version(subject)
            except SchemaRegistryError as error:
                if error.error_code != _SUBJECT_NOT_FOUND:
                    raise

    def _descriptors(
        self, schema: Schema, name: int | UUID, subject: str | None
    ) -> tuple[str, dict[str, str]]:
        """A Protobuf schema and its references in binary, compiled here if the registry cannot."""
        with needs_extra("--schema-registry", "protobuf"):
            from stream_gd.formats.registry.proto_text import compiled
        with suppress(RegistryUnavailable), self._asking():
            binary = self._get(name, subject, "serialized")
            found = binary.schema_str or "", self._references(binary, "serialized", {})
            if all(map(_BASE64.fullmatch, [found[0], *found[1].values()])):
                return found
        with self._asking():
            self._client.clear_caches()
            references = self._references(schema, None, {})
        return compiled(schema.schema_str or "", references)

    def _references(
        self, schema: Schema, form: str | None, found: dict[str, str]
    ) -> dict[str, str]:
        """The texts that a schema refers to, by name, each after those that it needs itself."""
        for reference in schema.references or ():
            name, subject, version = reference.name, reference.subject, reference.version
            if name and subject and version and name not in found:
                other = self._client.get_version(subject, version, deleted=True, fmt=form).schema
                self._references(other, form, found)
                found[name] = other.schema_str or ""
        return found

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """The registry's own words are left out of errors, as a proxy might echo credentials."""
        try:
            yield
        except (Unreadable, StreamGdError):
            raise
        except SchemaRegistryError as error:
            status = error.http_status_code
            advice = {401: "; check its credentials", 403: "; check their permissions"}
            raise RegistryUnavailable(
                f"the schema registry at {self._url} answered with HTTP status {status}"
                + advice.get(status, "; check the URL" if status < 500 else "")
            ) from None
        except Exception as error:  # from the HTTP client, or from an answer that is not a schema
            raise RegistryUnavailable(
                f"the schema registry at {self._url} gave no usable answer: {error}"
            ) from None


def _name(schema_id: bytes) -> int | UUID:
    return UUID(bytes=schema_id[1:]) if schema_id[0] else int.from_bytes(schema_id[1:])


def _client_options(settings: MessageSettings) -> dict[str, Any]:
    # The caller retries, in between keeping its place in the consumer group.
    options: dict[str, Any] = {
        "url": settings.schema_registry,
        "timeout": _TIMEOUT,
        "max.retries": 0,
    }
    if password := settings.schema_registry_password:
        user = settings.schema_registry_username
        options["basic.auth.user.info"] = f"{user}:{password.get_secret_value()}"
    if token := settings.schema_registry_token:
        options["bearer.auth.credentials.source"] = "STATIC_TOKEN"
        options["bearer.auth.token"] = token.get_secret_value()
        options["bearer.auth.logical.cluster"] = settings.schema_registry_cluster or ""
        if pool := settings.schema_registry_identity_pool:
            options["bearer.auth.identity.pool.id"] = pool
    if settings.schema_registry_ca:
        options["ssl.ca.location"] = str(settings.schema_registry_ca)
    return options
