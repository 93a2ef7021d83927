import json

import pytest
from jsonschema import Draft202012Validator

import splitaudit
from splitaudit import Report, load_config, report
from splitaudit.config.document import parse
from splitaudit.config.json_schema import RESULTS, config_schema, schema_of
from splitaudit.config.loading import presets
from splitaudit.config.schema import STEPS, STRATEGIES
from splitaudit.render.json_text import record_text
from tests.commands import ROOT, run
from tests.test_docs import PAGES, blocks
from tests.workspace import shop

STORED = ROOT / "tests/stored"


@pytest.fixture(scope="module")
def configs():
    Draft202012Validator.check_schema(config_schema())
    return Draft202012Validator(config_schema())


@pytest.fixture(scope="module")
def audits():
    Draft202012Validator.check_schema(schema_of("alerts"))
    return Draft202012Validator(schema_of("alerts"))


@pytest.mark.parametrize("options", [*STEPS.values(), *STRATEGIES.values()])
def test_every_step_and_strategy_describes_its_keys_and_has_an_example(configs, options):
    model = configs.schema["$defs"][options.__name__]
    keys = {key for key, field in model["properties"].items() if "description" not in field}

    assert keys <= {"step", "strategy"}
    assert model["description"].endswith(".")
    assert ">>>" in options.__doc__


def test_the_presets_and_the_examples_fit_the_schema(configs):
    texts = [path.read_text("utf-8") for path in [*presets().values(), STORED / "config.yaml"]]
    texts += [text for page in PAGES for language, text in blocks(page) if language == "yaml"]

    for text in texts:
        configs.validate(parse(text.encode(), "config").plain())


@pytest.mark.parametrize(
    "config",
    [
        {"splt": {}},
        {"split": {"quantil": 0.9}},
        {"split": {"quantile": 2}},
        {"split": {"strategy": "random", "quantile": 0.9}},
        {"preprocess": [{"users": 5}]},
        {"preprocess": [{"step": "core", "users": 0}]},
        {"checks": {"cold-items": 0.1}},
    ],
    ids=json.dumps,
)
def test_the_schema_refuses_what_the_loader_refuses(configs, config):
    assert not configs.is_valid(config)


@pytest.mark.parametrize(
    "config", [None, "replay", STORED / "config.yaml"], ids=["log", "folds", "stored"]
)
def test_real_output_fits_both_schemas(audits, configs, config):
    written = json.loads(record_text(report(shop(), config).audit))

    audits.validate(written)
    configs.validate(written["config"])
    assert not audits.is_valid(written | {"verdict": "fine"})


def test_the_command_prints_the_schemas():
    assert json.loads(run("schema config").stdout) == config_schema()
    for name in RESULTS:
        assert json.loads(run(f"schema {name}").stdout) == schema_of(name)


FEW_MODELS = {f"{command}.models": ["popularity", "markov"] for command in ("impact", "sampling")}
RUNS = {
    "compare": lambda: splitaudit.compare(shop(), ["loo", "replay"]),
    "impact": lambda: splitaudit.impact(shop(), "loo", overrides=FEW_MODELS),
    "sampling": lambda: splitaudit.sampling(shop(), "loo", overrides=FEW_MODELS),
}


@pytest.mark.parametrize("name", RUNS)
def test_what_the_other_commands_write_fits_its_schema(name, tmp_path):
    Draft202012Validator.check_schema(schema_of(name))
    validator = Draft202012Validator(schema_of(name))
    written = json.loads(RUNS[name]().save(tmp_path)[-1].read_text("utf-8"))

    validator.validate(written)
    assert not validator.is_valid(written | {"run": {}})


def test_files_of_format_version_1_still_open():
    """They were written by version 0.1.0, and are never to be written again."""
    stored = Report.load(STORED)

    assert (stored.verdict, stored.check("future-training").status) == ("warning", "waived")
    assert stored.gate("warning", baseline=STORED).passed
    assert "future-training" in stored.html()
    assert load_config(STORED / "config.yaml").split == load_config(STORED / "alerts.json").split
