"""The public functions show and document every parameter, the shared ones too."""

import inspect
import re

import pytest

import splitaudit
from splitaudit.studies import STUDIES

NAMES = ["report", "split", "init", "load_config", *(study.name for study in STUDIES)]
METHODS = ["load", "check", "gate", "table", "targets", "save"]
FUNCTIONS = {name: getattr(splitaudit, name) for name in NAMES}
FUNCTIONS |= {name: getattr(splitaudit.Report, name) for name in METHODS}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_documented(name):
    described = re.findall(r"^    (\w[\w, ]*):", inspect.getdoc(FUNCTIONS[name]), re.MULTILINE)
    parameters = set(inspect.signature(FUNCTIONS[name]).parameters) - {"self"}

    assert set(", ".join(described).split(", ")) == parameters


def test_the_shared_arguments_are_keywords_with_defaults():
    engine = inspect.signature(splitaudit.report).parameters["engine"]

    assert (engine.kind, engine.default) == (engine.KEYWORD_ONLY, "local")


def test_an_argument_that_a_function_does_not_share_is_refused():
    with pytest.raises(TypeError, match="train"):
        splitaudit.compare("log.csv", ["loo", "gts"], train="log.csv")
