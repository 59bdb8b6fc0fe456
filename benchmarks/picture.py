"""Runs the demand recipe's example, and draws one shop's last forecast in `demand.svg`."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from stream_gd.config.forecast import holiday_calendar

RECIPE = Path(__file__).parents[1] / "docs" / "recipes" / "forecast-demand.md"
SHOP, REGION, PAST, AHEAD = "shop-1", "ES-MD", 35, 14
LEFT, DAY_WIDTH, BOTTOM, MOST, BLUE = 65, 14, 300, 270, "#1f62b8"


def example() -> tuple[pl.DataFrame, pl.DataFrame]:
    """The shop's last rows, and its last path."""
    script = RECIPE.read_text().split("```sh\n")[1].split("```")[0]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with TemporaryDirectory() as folder:
        subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, check=True)
        sales, steps = (pl.read_csv(Path(folder, name)) for name in ("sales.csv", "forecasts.csv"))
    return sales.filter(shop=SHOP).tail(PAST + AHEAD), steps.filter(model=SHOP).tail(AHEAD)


def points(values: Iterable[float], first: int) -> list[str]:
    return [f"{LEFT + DAY_WIDTH * day},{BOTTOM - y:.0f}" for day, y in enumerate(values, first)]


def text(x: float, y: float, words: object, colour: str = "#444") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}">{words}</text>'


def shapes(sales: pl.DataFrame, path: pl.DataFrame) -> Iterator[str]:
    first = date.fromisoformat(sales["day"][0])
    holidays, last_kind = holiday_calendar(REGION, [first.year]), ""
    for row, promo in enumerate(sales["promo"]):
        day, x = first + timedelta(days=row), LEFT + DAY_WIDTH * row
        kind = "promotion" if promo else "holidays" if day in holidays else ""
        if kind:
            size = f'width="{DAY_WIDTH}" height="{MOST}"'
            fill = "#fde7c4" if promo else "#e6e6e6"
            yield f'<rect x="{x - DAY_WIDTH / 2}" y="{BOTTOM - MOST}" {size} fill="{fill}"/>'
        if kind and kind != last_kind:
            yield text(x + DAY_WIDTH * (1 if promo else 0.5), BOTTOM - MOST - 4, kind)
        if day.weekday() == 0:
            yield text(x, BOTTOM + 18, f"Mon {day.day} {day:%b}")
        last_kind = kind
    for level in range(0, MOST, 100):
        yield f'<path d="M40,{BOTTOM - level}H760" stroke="#0002"/>'
        yield text(24, BOTTOM - level + 4, level)
    band = points(path["q0.1"], PAST) + points(path["q0.9"], PAST)[::-1]
    yield f'<polygon points="{" ".join(band)}" fill="{BLUE}" opacity="0.25"/>'
    for line, colour in (
        (points(sales["sold"][:PAST], 0), "#222"),
        (points(path["prediction"], PAST), BLUE),
    ):
        yield f'<polyline points="{" ".join(line)}" fill="none" stroke="{colour}"/>'
    yield text(330, 75, f"Sold at {SHOP}", "#222")
    yield text(650, 75, "Forecast, with q0.1 to q0.9", BLUE)


if __name__ == "__main__":
    style = 'font-family="sans-serif" font-size="12" text-anchor="middle"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 330" {style}>',
        '<rect width="780" height="330" fill="#fff"/>',
        *shapes(*example()),
        "</svg>\n",
    ]
    RECIPE.with_name("demand.svg").write_text("\n".join(lines))
