"""What every HTML page shares: the templates, the inlined assets, and the policy that admits only those."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from dokimi.reports.html.blocks import render_document
from dokimi.reports.text import visible

_HERE = Path(__file__).parent


def render_page(
    template: str, styles: Sequence[str] = (), scripts: Sequence[str] = (), **context: object
) -> str:
    """Renders a file of templates/ that extends base.html, with base.css and the named files of static/."""
    style, script = _inline("base.css", *styles), _inline(*scripts)
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return _environment().get_template(template).render(context, style=style, script=script, policy=policy)


def embed(data: object) -> Markup:
    """JSON that cannot close the `<script>` element that holds it."""
    return Markup(msgspec.json.encode(data).replace(b"<", b"\\u003c").decode())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # Folding constants takes longer than it saves.
    )
    environment.filters["document"] = render_document
    return environment


@cache
def _inline(*names: str) -> Markup:
    return Markup("".join((_HERE / "static" / name).read_text(encoding="utf-8") for name in names))


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
