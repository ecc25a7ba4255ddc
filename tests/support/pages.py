"""The examples in the docs."""

import re

from tests.support.tools import ROOT


def text_of(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def examples(page, language, heading=""):
    """Each block in that language, from the heading on."""
    text = text_of(page)
    return re.findall(rf"```{language}\n(.*?)```", text[text.index(heading) :], re.S)


def example(page, language, heading=""):
    return examples(page, language, heading)[0]
