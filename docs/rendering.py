"""How the site shows equations, and the examples of docstrings."""

import html
import re
from typing import Any

import griffe
from latex2mathml.converter import convert

EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)


def on_page_content(content: str, **_: Any) -> str:
    """LaTeX becomes MathML, so that the site fetches no script to show it."""

    def rendered(match: re.Match[str]) -> str:
        display = "block" if match[1] == "div" else "inline"
        return convert(html.unescape(match[2]), display=display)

    return EQUATION.sub(rendered, content)


class FencedExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            parts = obj.docstring.value.split("\n\n")
            fenced = (
                f"```pycon\n{part}\n```" if part.startswith(">>>") else part for part in parts
            )
            obj.docstring.value = "\n\n".join(fenced)
