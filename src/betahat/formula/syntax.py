"""R's expression grammar: text to a tree, and back to the text that R would print."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from betahat.errors import BetahatError, MissingColumn

MOST_CHARACTERS = 200_000
DEEPEST = 50

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    |(?P<word>(?:(?:base|stats|splines)::)?(?:[\w.]|[^\x00-\x7f\s“”‘’−–×÷²³])+)
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<sign>\*\*|[<>=!]=|&&|\|\||%in%|%/?%|\S))""",
    re.VERBOSE | re.DOTALL,
)
_POWERS = {
    sign: power
    for power, signs in enumerate(
        ["~", "|", "&", "", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "", "^"], 1
    )
    for sign in signs.split()
}
_PREFIXES = {"!": 4, "-": 10, "+": 10, "~": 1}
_TIGHT = {"/", "^", ":", "%%", "%/%"}  # R prints no spaces around these
_PLAIN_NAME = re.compile(
    r"(?!\.[0-9]|\.$|(TRUE|FALSE|NA|NULL|Inf|NaN|if|in|for)$)(\.|[^\W\d_])[\w.]*"
)
# Words that are constants, as a node's kind and text. A column may take the name of a spare one.
_TRUE, _FALSE = ("logical", "TRUE"), ("logical", "FALSE")
_RESERVED = {
    "TRUE": _TRUE,
    "FALSE": _FALSE,
    "NA": ("logical", "NA"),
    "Inf": ("number", "inf"),
    ".": ("dot", "."),
}
_SPARE = {"T": _TRUE, "True": _TRUE, "F": _FALSE, "False": _FALSE, "pi": ("number", repr(math.pi))}
_FLAGS = ("raw", "center", "scale", "na.rm", "right", "include.lowest", "labels", "drop")
_OTHER_SIGNS = {"=": "==", "&&": "&", "and": "&", "AND": "&", "||": "|", "or": "|", "OR": "|"}


class Mistake(BetahatError):
    """An error at a place in the text, which `shown` points at."""

    def __init__(self, message: str, at: int = 0, cause: BetahatError | None = None) -> None:
        super().__init__(message)
        self.at, self.cause = at, cause

    def shown(self, text: str) -> BetahatError:
        start = max(0, self.at - 60)
        line = re.sub(r"\s", " ", text[start : self.at + 30])
        pointer = " " * (self.at - start) + "^"
        message = f"{self} (at character {self.at + 1})\n  {line}\n  {pointer}"
        if isinstance(self.cause, MissingColumn):
            return MissingColumn(message, self.cause.name, self.cause.nearest)
        return BetahatError(message)


@dataclass(slots=True, eq=False)
class Node:
    """`kind` is name, number, string, logical, dot, call, prefix, group or chain.

    A chain is operands joined by signs of equal precedence. `words` holds those signs, or the
    keywords of a call's arguments. `label` is the text as R prints it, and parses to the same.
    """

    kind: str
    label: str
    text: str = ""
    at: int = 0
    args: tuple["Node", ...] = ()
    words: tuple[str, ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Every node, the inner ones first."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    def names(self) -> list[str]:
        """The columns used."""
        if self.kind == "name":
            return [self.text]
        return list(dict.fromkeys(node.text for node in self.walk() if node.kind == "name"))


def name_node(name: str, at: int = 0) -> Node:
    return Node("name", name if _PLAIN_NAME.fullmatch(name) else quoted(name, "`"), name, at)


def quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def number_label(value: float) -> str:
    """The shorter of fixed and scientific notation, as in R."""
    if not math.isfinite(value):
        return "Inf" if value > 0 else "-Inf"
    digits = next(d for d in range(17) if float(f"{value:.{d}e}") == value)
    scientific = f"{value + 0.0:.{digits}e}"
    fixed = f"{value + 0.0:.{max(0, digits - int(scientific.split('e')[1]))}f}"
    return fixed if len(fixed) <= len(scientific) else scientific


def parse(text: str, spell: Callable[[str], str]) -> Node:
    """`spell` gives the spelling to use for a column's name, or refuses it."""
    if len(text) > MOST_CHARACTERS:
        raise BetahatError(
            f"The formula has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}. "
            "Use '.' for all the other columns."
        )
    parser = _Parser(text, spell)
    node = parser.expression(0, 0)
    if parser.tokens[-1][0] != "end":
        raise parser.unexpected("an operator such as +")
    if parser.unknown:
        raise parser.unknown
    return node


class _Parser:
    """A Pratt parser. Tokens are (kind, text, place), with the next one last."""

    def __init__(self, text: str, spell: Callable[[str], str]) -> None:
        found = ((m.lastgroup or "", m) for m in _TOKEN.finditer(text.rstrip()))
        tokens = [(kind, "^" if m[kind] == "**" else m[kind], m.start(kind)) for kind, m in found]
        self.tokens = [("end", "", len(text)), *reversed(tokens)]
        self.spell = spell
        self.unknown: Mistake | None = None  # reported after a fault of grammar

    def accept(self, sign: str) -> bool:
        return self.tokens[-1][1] == sign and bool(self.tokens.pop())

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unexpected(f"'{sign}'")

    def unexpected(self, wanted: str) -> Mistake:
        kind, text, at = self.tokens[-1]
        if text in ("`", '"', "'"):
            return Mistake(f"This {text} is never closed.", at)
        if kind == "end":
            return Mistake(f"Expected {wanted}, but found the end.", at)
        hint = "Put a name with spaces or signs in backticks, as in `sale price`."
        if text in _OTHER_SIGNS:
            hint = f"In a condition, write {_OTHER_SIGNS[text]}. {hint}"
        return Mistake(f"Expected {wanted}, but found '{text[:40]}'. {hint}", at)

    def expression(self, weakest: int, depth: int) -> Node:
        if depth > DEEPEST:
            raise Mistake(f"The formula nests more than {DEEPEST} deep.", self.tokens[-1][2])
        node = self.operand(depth)
        while (power := _POWERS.get(self.tokens[-1][1], 0)) > weakest:
            args, signs, pieces, at = [node], [], [node.label], self.tokens[-1][2]
            while _POWERS.get(self.tokens[-1][1]) == power:
                signs.append(sign := self.tokens.pop()[1])
                args.append(self.expression(power - (sign == "^"), depth + 1))
                pieces += [sign if sign in _TIGHT else f" {sign} ", args[-1].label]
            node = Node("chain", "".join(pieces), signs[0], at, tuple(args), tuple(signs))
            depth += 1
        return node

    def operand(self, depth: int) -> Node:
        kind, text, at = self.tokens[-1]
        if kind == "end" or (kind == "sign" and text != "(" and text not in _PREFIXES):
            raise self.unexpected("a column's name")
        self.tokens.pop()
        if text in _PREFIXES:
            inner = self.expression(_PREFIXES[text], depth + 1)
            return Node("prefix", text + inner.label, text, at, (inner,))
        if text == "(":
            inner = self.expression(1, depth + 1)
            self.expect(")")
            return Node("group", f"({inner.label})", text, at, (inner,))
        if kind == "number":
            if math.isinf(float(text)):
                raise Mistake("This number is too large.", at)
            return Node(kind, number_label(float(text)), text, at)
        if kind != "word":
            text = re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL)
            if kind == "string":
                return Node(kind, quoted(text, '"'), text, at)
        elif self.accept("("):
            return self.call(text, at, depth)
        elif text in _RESERVED:
            return _constant(text, at)
        try:
            return name_node(self.spell(text), at)
        except BetahatError as error:
            if kind == "word" and text in _SPARE:
                return _constant(text, at)
            self.unknown = Mistake(str(error), at, error)
            self.spell = lambda name: name
            return name_node(text, at)

    def call(self, function: str, at: int, depth: int) -> Node:
        args: list[Node] = []
        keywords: list[str] = []
        while not self.accept(")"):
            if args and not self.accept(","):
                raise self.unexpected("',' or ')'")
            named = self.tokens[-1][0] == "word" and self.tokens[-2][1] == "="
            keywords.append(self.tokens.pop()[1] if named else "")
            if named:
                self.tokens.pop()
            _, word, place = self.tokens[-1]
            if keywords[-1] in _FLAGS and word in ("T", "F", "True", "False"):
                self.tokens.pop()
                args.append(_constant(word, place))
            else:
                args.append(self.expression(1, depth + 1))
        inside = ", ".join(f"{k} = {a.label}" if k else a.label for k, a in zip(keywords, args))
        name = function.rpartition("::")[2]
        return Node("call", f"{function}({inside})", name, at, tuple(args), tuple(keywords))


def _constant(word: str, at: int) -> Node:
    kind, text = (_RESERVED | _SPARE)[word]
    return Node(kind, word, text, at)
