"""Compares the template engine with Jinja2 in transformers' environment, on random templates."""

import json
import random
import subprocess
import warnings
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

from jinja2 import TemplateError
from transformers.utils import chat_template_utils

ROOT = Path(__file__).resolve().parents[3]
CASES = json.loads((ROOT / "tests/io/jinja/cases.json").read_text())
VARIABLES = CASES["variables"]

ATOMS = [
    *["s", "n", "d", "people", "missing", "none", "true", "0", "1", "2", "-1", "2.5", "[]", "{}"],
    *["''", "'b'", "' '", "'name'", "'ñ'", "'12'", "('a', 'B')"],
]


def forms(pattern, words):
    return [pattern.format(word) for word in words.split()]


# Each X stands for an expression.
FORMS = [
    *forms("(X {} X)", "+ - * / // ~ == != < >= in and or"),
    *forms("(X | {})", "length trim upper title string tojson int float list"),
    *forms("(X | {})", "first last sort dictsort max sum abs indent join"),
    *forms("(X | {}(X))", "default join trim"),
    *forms("(X | {} | list)", "unique reverse items select map('lower')"),
    *forms("(X is {})", "defined none string mapping iterable sequence number"),
    *forms("X.{}(X)", "split rsplit strip startswith find rfind get"),
    *forms("X.{}()", "split splitlines rstrip capitalize"),
    *[
        "X[X]",
        "s[X | int :]",
        "n[: X | int : X | int]",
        "s.count(X)",
        "X.name",
        "(not X)",
        "(-X)",
        "(X if X)",
        "[X, X]",
        "{'k': X}",
    ],
    *["X.replace(X, X)", "X.split(X, X)", "X.rsplit(none, X)", "(X | tojson(indent=2))"],
]
SPACES = ["", "", " ", "\n", "\n  ", " \n\n", "\t", "a", "a\n ", "\r\n", "\u00a0"]


def theirs(template):
    try:
        with warnings.catch_warnings(action="ignore"):
            return chat_template_utils._compile_jinja_template(template).render(
                **deepcopy(VARIABLES)
            )
    except (TemplateError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None


def differences(templates):
    job = json.dumps({"variables": VARIABLES, "templates": templates}).encode()
    run = subprocess.run(
        [ROOT / "build/tests/apply_templates"], input=job, capture_output=True, check=True
    )
    for template, ours in zip(templates, json.loads(run.stdout), strict=True):
        if (ours if isinstance(ours, str) else None) != theirs(template):
            yield template, ours, theirs(template)


def expression(chance, depth):
    if depth == 0 or chance.random() < 0.3:
        return f"({chance.choice(ATOMS)})"
    first, *rest = chance.choice(FORMS).split("X")
    return first + "".join(expression(chance, depth - 1) + part for part in rest)


def layout(chance):
    def tag(opening, body, closing):
        before, after = chance.choice(["", "", "-", "+"]), chance.choice(["", "", "-", "+"])
        return f"{chance.choice(SPACES)}{opening}{before} {body} {after}{closing}"

    inner = [tag("{{", "1", "}}"), tag("{#", "note", "#}"), tag("{%", "set a = 1", "%}")]
    tags = [tag("{%", "if 1", "%}"), *chance.sample(inner, 2), tag("{%", "endif", "%}")]
    return "".join(tags) + chance.choice(SPACES)


def test_the_cases_of_ctest_are_jinjas(monkeypatch):
    monkeypatch.setattr(
        chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime(2001, 2, 3))
    )
    for template, text in CASES["cases"]:
        assert theirs(template) == text


def test_white_space():
    chance = random.Random(0)
    assert not list(differences([layout(chance) for _ in range(2000)]))


def test_expressions():
    chance = random.Random(0)
    assert not list(differences([f"{{{{ {expression(chance, 2)} }}}}" for _ in range(8000)]))
