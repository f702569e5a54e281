"""Templates to HTML. Whatever comes from a user's file is escaped, and the page can load and send nothing."""

import sys
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ringfence import __version__
from ringfence._support.files import FilePath, atomic_write
from ringfence._support.wording import count, percent
from ringfence.rules.text import spell_name

_STYLES = "page", "findings", "rows", "charts", "phone", "print"


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def render_page(template: str, scripts: Sequence[str], data: Any, **context: Any) -> str:
    """A whole page, with these `scripts` joined into one, and the `data` that they read.

    Its policy allows our one style sheet and our one script, by their hashes, and nothing else.
    """
    style = _joined(f"styles/{name}.css" for name in _STYLES)
    script = _joined(f"scripts/{name}.js" for name in ("elements", "folds", *scripts))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return render(
        template, style=style, script=script, data=_as_json(data), policy=policy, version=__version__, **context
    )


def _joined(names: Iterable[str]) -> Markup:
    return Markup("\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names))


def _as_json(data: Any) -> Markup:
    """JSON for a script element, which only a `<` could end."""
    return Markup(msgspec.json.encode(data).decode().replace("<", r"\u003c"))


def write_page(page: str, path: FilePath) -> None:
    """Write the file, or with the path "-", standard output."""
    if str(path) == "-":
        sys.stdout.buffer.write(page.encode())
        return
    with atomic_write(path) as temporary:
        temporary.write_bytes(page.encode())


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _visible(value: Any) -> Any:
    """Escaping leaves control characters, which hide or reorder text, so those are spelled out."""
    return spell_name(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent,
        counted=count,
        thousands="{:,}".format,
        clip=lambda text: _clipped(str(text), 200),
        complement=lambda share: None if share is None else 1 - share,
    )
    return environment


def _clipped(text: str, most: int) -> str:
    """Of a long text, both ends: a reason begins with the column and ends with what is allowed."""
    return text if len(text) <= 2 * most else f"{text[:most]} … {text[-most:]}"
