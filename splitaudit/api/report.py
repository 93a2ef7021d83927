"""`splitaudit.report`, which audits, and `splitaudit.init`, which writes a first config."""

from datetime import UTC, datetime
from typing import Any

from splitaudit.config.layers import Overrides
from splitaudit.config.loading import ConfigLike, load_config
from splitaudit.engines.choice import choose_engine
from splitaudit.errors import ConfigError, InputError
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.prepare import Loaded, config_for, open_source, supplied_files
from splitaudit.pipeline.report import Report, Rows
from splitaudit.pipeline.result import input_paths
from splitaudit.reading.starter import starter_config


def report(
    data: Any = None,
    config: ConfigLike = None,
    *,
    overrides: Overrides = (),
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    validation_input: Any = None,
    test_input: Any = None,
    memory: str | None = None,
    engine: str = "local",
    spark_master: str | None = None,
    command: str | None = None,
) -> Report:
    """Audit a log under a config, or a split that another tool made. Nothing is written.

    `data` and the subsets are paths, globs or URLs, or Polars, pandas or Arrow tables. `config` is
    a file, a preset's name or a mapping, and `overrides` change its keys, as in
    `{"split.quantile": 0.95}`. `command` is recorded as the way to repeat the run. Bad input
    raises `AuditError`; alerts raise nothing.
    """
    auditor = Auditor(datetime.now(UTC), command)
    files = supplied_files(train, validation, test, validation_input, test_input)
    settings = config_for(data, config, overrides, files)
    with choose_engine(memory, engine, spark_master) as chosen:
        pipeline = Loaded(open_source(data, [settings], files), chosen).pipeline(settings)
        examined = auditor.examine(pipeline)
    inputs = input_paths(data, config, *files.values())
    return Report(examined.audit, Rows(pipeline, examined), _inputs=inputs)


def init(data: Any, *, overrides: Overrides = ()) -> str:
    """The text of a commented config that fits the data. `overrides` say how to read it."""
    if data is None:
        raise InputError("Name the log that the config is for, as in: splitaudit init log.csv")
    given = load_config(None, overrides)
    if others := sorted(given.model_fields_set - {"data"}):
        raise ConfigError(
            f"init takes only data keys. Write {others[0]} in the file that it makes."
        )
    return starter_config(data, given.data)
