"""`splitaudit.report`: preprocess, split and check."""

from datetime import UTC, datetime
from typing import Any

from splitaudit.api.auditing import Auditor
from splitaudit.api.engines import choose_engine
from splitaudit.api.inputs import config_for, supplied_files
from splitaudit.api.pipeline import Loaded, open_source
from splitaudit.api.result import Report
from splitaudit.api.rows import Rows
from splitaudit.api.saving import input_paths
from splitaudit.config.layers import Overrides
from splitaudit.config.loading import ConfigLike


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
        study = Loaded(open_source(data, [settings], files), chosen).study(settings)
        examined = auditor.examine(study)
    inputs = input_paths(data, config, *files.values())
    return Report(examined.audit, Rows(study, examined), _inputs=inputs)
