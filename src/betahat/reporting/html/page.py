"""The HTML report: one file, with no script and nothing to fetch. Also one part as a fragment."""

from base64 import b64encode
from collections.abc import Callable
from typing import BinaryIO

from betahat.display import printable, templates
from betahat.reporting.contents import Contents
from betahat.reporting.document import Chart, Given, Part

Source = Callable[[Chart | Given, int], str]  # the address of one of a chart's pictures


def write(contents: Contents, file: BinaryIO) -> None:
    template = templates().get_template("reporting/html/page.html")
    file.write(printable(template.render(document=contents.document(), source=embedded)).encode())


def embedded(chart: Chart | Given, number: int) -> str:
    from betahat.reporting.plots.picture import saved

    return f"data:image/svg+xml;base64,{b64encode(saved(chart.picture(number), 'svg')).decode()}"


def fragment(
    part: Part, source: Source = embedded, buttons: Callable[..., str] | None = None
) -> str:
    """A `<section>`, to be styled by page.css. With addresses of its own for the pictures, the
    caller can send the text at once, and draw each picture when it is fetched. `buttons` gives
    the markup for a verdict's remedies."""
    template = templates().get_template("reporting/html/part.html")
    return printable(template.render(part=part, source=source, buttons=buttons))
