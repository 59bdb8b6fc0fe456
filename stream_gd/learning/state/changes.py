"""Which changes of settings a state can follow. The rest are refused, so that nothing is lost."""

from stream_gd.config.model import ModelSettings
from stream_gd.errors import SettingError

_WAYS_ON = "put it back, run under another --name, or start afresh with `stream-gd reset`"


def check_change(
    old: ModelSettings,
    new: ModelSettings,
    *,
    samples: int,
    untimed_rows: int,
    waiting: int,
    split: int,
) -> None:
    """The counts are of what the state holds, and `split` is the depth of its deepest split."""

    def refuse(name: str, why: str) -> SettingError:
        was = old.model_dump(mode="json")[name]
        flag = name.replace("_", "-")
        return SettingError(
            f"--{flag} differs from the saved state's ({was or 'none'}), {why}: {_WAYS_ON}"
        )

    def differs(fields: str) -> bool:
        was, now = ([(f, s.definition(f)) for f in getattr(s, fields)] for s in (old, new))
        return was != now

    for name in ("target", "key", "horizon"):
        if getattr(old, name) != getattr(new, name) or (name == "key" and differs("key_fields")):
            raise refuse(name, "whose models would mean something else")
    if old.definition(old.target) != new.definition(new.target):
        raise refuse("derive", f"in which the target {new.target!r} means something else")
    for name in ("groups", "categorical")[:split]:
        if differs(name):
            raise refuse(name, "whose levels name the series that are forecast")
    if waiting and differs("id_fields"):
        raise refuse("id", f"in which {waiting:,} events and labels wait to be joined by it")
    if samples and old.window == "all" and new.window != "all":
        name = "half_life" if old.half_life else "window"
        raise refuse(name, "which kept sums, and none of the rows that a window needs")
    if untimed_rows and new.reach and not old.reach:
        raise refuse("window", f"which has {untimed_rows:,} rows without a time")
