"""The frame of every page: its first screen, and the styles and scripts that it embeds."""

import base64
import hashlib
import json
import marshal
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from contextlib import suppress
from functools import cache
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from platformdirs import user_cache_path

from splitaudit.about import TEMPLATES, __version__
from splitaudit.phrases import all_counted, counted, duration, upper_first
from splitaudit.progress import announce
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.parts import Block, Cell, Chart, Section, Table
from splitaudit.render.html.recipe import Recipe, runnable
from splitaudit.render.outcome import grouped, left_out_sentences, message_with_fold, source_name
from splitaudit.render.protocol import user_noun
from splitaudit.render.text import printable
from splitaudit.results import Audit, CheckResult, Reach, Run, Status

_EXPOSE = "window.vegaEmbed = vegaEmbed;"
_SCRIPTS = ("page.js", "tooltips.js", "charts.js", "downloads.js")  # They run as one module.


class Brief(NamedTuple):
    """A finding in one line: its status, its message, a fix below it and a link to more."""

    status: Status
    message: str
    fix: str = ""
    link: str = ""


class ShownReach(NamedTuple):
    """What a verdict does not cover: `sentences` in plain sight, and `skipped` checks folded.

    `skipped` has pairs of a check's id and the reason.
    """

    sentences: Sequence[str]
    skipped: Sequence[tuple[str, str]]

    @staticmethod
    def of(reach: Reach | None) -> "ShownReach":
        return ShownReach(left_out_sentences(reach), list(reach.skipped.items()) if reach else [])

    @property
    def ids_by_reason(self) -> dict[str, list[str]]:
        return grouped((reason, id) for id, reason in self.skipped)


class Opening(NamedTuple):
    """A page's first screen, from top to bottom.

    The `headline` is the first words, in the colour of `status`, and the rest of the sentence.
    `cautions` has the notes on the reading of each audit, and `split_alerts` the alerts of the
    split that a study ran on. `blocks` hold the page's main picture.
    """

    status: Status
    headline: tuple[str, str]
    facts: Sequence[str]
    reach: ShownReach
    cautions: Sequence[Sequence[str]] = ()
    split_alerts: Sequence[CheckResult] = ()
    blocks: Sequence[Block] = ()
    briefs: Sequence[Brief] = ()

    @property
    def split_briefs(self) -> list[Brief]:
        """The split's alerts as lines, each led by the id of its check."""
        return [
            Brief(alert.status, f"`{alert.name}` {message_with_fold(alert)}", alert.fix)
            for alert in self.split_alerts
        ]


def log_facts(audit: Audit) -> list[str]:
    """The phrases under a headline: the log's name, its sizes and the time that it covers."""
    raw, axis = audit.stats["raw"], Axis(audit)
    sizes = all_counted(event=raw.events, **{user_noun(audit, "raw"): raw.users}, item=raw.items)
    if not audit.timeline.bulk:
        return [source_name(audit), *sizes, "no times"]
    kind = ["dates only"] if axis.dates_only else [] if axis.dated else ["counters, not dates"]
    return [source_name(audit), *sizes, axis.stretch(*audit.timeline.bulk), *kind]


def page(
    template: str,
    opening: Opening,
    sections: Iterable[Section | None],
    recipes: Sequence[Recipe],
    run: Run,
    **context: Any,
) -> str:
    """A whole HTML document: the opening, the sections, and how to reproduce the run.

    `template` extends `frame/base.html`, and `context` has what its own blocks need. A section
    that is None is left out.
    """
    shown = [section for section in sections if section]
    context |= {"opening": opening, "sections": shown, "recipes": recipes}
    protocol = recipes[0].protocol if len(recipes) == 1 else ""
    context |= {"run": runnable(run, recipes), "protocol": protocol}
    return _environment().get_template(template).render(context)


def framed(page: str) -> str:
    """A page inside a sandboxed iframe, so that its styles and scripts stay out of a notebook."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        f'<iframe srcdoc="{escape(page)}" sandbox="allow-scripts allow-downloads" '
        'title="splitaudit" style="width: 100%; height: 720px; border: 0"></iframe>'
    )


def prose(text: str) -> Markup:
    """The text as escaped HTML, with what stands between backticks as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if i % 2 else part for i, part in enumerate(parts))


def cached(name: str, key: Iterable[str], make: Callable[[], bytes]) -> bytes:
    """The bytes that `make` returns, from the user's cache folder if they were made before.

    They must depend on `key` alone. If the cache is damaged or out of reach, they are made anew.
    """
    digest = hashlib.sha256("\0".join(key).encode()).hexdigest()[:16]
    path = user_cache_path("splitaudit") / f"{name}-{digest}"
    with suppress(OSError):
        stored = path.read_bytes()
        if len(stored) > 4 and stored[:4] == _checksum(content := stored[4:]):
            return content
    content = make()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.write_bytes(_checksum(content) + content)
            draft.replace(path)
    return content


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


@cache
def _environment() -> jinja2.Environment:
    """The Jinja environment, with the filters, styles and scripts that every page uses."""
    environment = jinja2.Environment(
        loader=_CachingLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "prose": prose,
        "printable": printable,
        "upper_first": upper_first,
        "duration": duration,
        "counted": counted,
        "with_fold": message_with_fold,
        "cell": lambda cell: Cell(cell) if isinstance(cell, str) else cell,
    }
    environment.tests |= {
        "chart": lambda block: isinstance(block, Chart),
        "table": lambda block: isinstance(block, Table),
    }
    scripts = [_vega_bundle(), Markup().join(map(_asset, _SCRIPTS))]
    environment.globals |= {
        "version": __version__,
        "styles": _asset("styles.css"),
        "specs": _specs(),
        "scripts": scripts,
        "script_hashes": " ".join(map(_script_hash, scripts)),
    }
    return environment


class _CachingLoader(jinja2.FileSystemLoader):
    """Loads templates, and keeps their compiled code in the cache.

    Jinja's own bytecode cache loads a pickle, and fails where it cannot write.
    """

    def load(
        self,
        environment: jinja2.Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,
    ) -> jinja2.Template:
        source = self.get_source(environment, name)[0]
        code = cached(
            "template",
            [name, source, sys.version, jinja2.__version__, _source("page.py")],
            lambda: marshal.dumps(environment.compile(source, name, name)),
        )
        return environment.template_class.from_code(environment, marshal.loads(code), globals or {})


def _vega_bundle() -> Markup:
    """The JavaScript that draws the charts."""

    def bundle() -> bytes:
        import vl_convert

        announce("Preparing the charts, on the first run only")
        return vl_convert.javascript_bundle(_EXPOSE).encode()

    return Markup(cached("vega", [version("vl-convert-python"), _EXPOSE], bundle).decode())


def _specs() -> Any:
    """The shared Vega-Lite specs by name. They are cached, as Altair is slow to import."""

    def build() -> bytes:
        from splitaudit.render.html.specs import all_specs

        return json.dumps(all_specs()).encode()

    return json.loads(cached("specs", [version("altair"), _source("specs.py")], build))


@cache
def _source(name: str) -> str:
    """The source of a module in this folder, as a cache key that changes with the code."""
    return Path(__file__).with_name(name).read_text("utf-8")


def _asset(name: str) -> Markup:
    """A style sheet or script of the frame, marked as safe to embed."""
    return Markup((TEMPLATES / "frame" / name).read_text("utf-8"))


def _script_hash(script: str) -> str:
    """The hash by which the page's Content Security Policy allows an inline script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
