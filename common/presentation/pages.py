"""Self-contained HTML pages. A page is a template that extends `base.html`; everything given to it is escaped."""

from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from .printing import format_number, format_table

if TYPE_CHECKING:
    from .plotting import Chart

TEMPLATES = Path(__file__).parent / "templates"


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": format_number, "as_text": format_table}
    return environment


def write_page(folder: Path, template: Path, figures: Mapping[str, "Chart"], **context: Any) -> None:
    """Write `report.html`, and each figure as NAME.png. The template shows one with `figure(images.NAME)`."""
    images = {}
    for name, figure in figures.items():
        png = figure.png()
        (folder / f"{name}.png").write_bytes(png)
        images[name] = {"data": b64encode(png).decode(), "width": round(100 * figure.get_figwidth()), "name": name}
    page = _environment(template.parent).get_template(template.name)
    (folder / "report.html").write_text(page.render(images=images, version=version("animalbayes"), **context), "utf-8")
