"""What absorbed effects compare, and what instruments must satisfy."""

from collections.abc import Iterator

from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.analysis.wording.names import absorbed_names, term_name
from betahat.errors import listing
from betahat.models.fit import Fit


def instrumented_and_instruments(fit: Fit) -> tuple[str, str]:
    design = fit.design.with_instruments or fit.design
    names = {term.label: term_name(design, term) for term in design.terms}
    return listing(map(names.get, design.instrumented)), listing(map(names.get, design.instruments))


def panel_caveats(fit: Fit, y: Response) -> Iterator[Sentence]:
    if fit.absorbed and fit.design.terms:
        groups = absorbed_names(fit.design)
        yield Sentence(
            Tag.CAVEAT,
            f"Rows are compared within {listing(f'the same {name}' for name in groups)}, so what "
            f"stays the same for {'such a group' if len(groups) == 1 else 'any such group'} cannot "
            "distort the results. What changes within one still can.",
        )
    if fit.instruments:
        instrumented, instruments = instrumented_and_instruments(fit)
        yield Sentence(
            Tag.CAVEAT,
            f"The estimate for {instrumented} is a cause only if the sole link from {instruments} "
            f"to {y.name} runs through {instrumented}. The data cannot prove that, so it must come "
            "from what you know of the subject.",
        )
