"""`splitaudit.report`, which audits, and `splitaudit.init`, which writes a first config."""

from typing import Any, Unpack

from splitaudit.config.loading import ConfigLike, Overrides, load_config
from splitaudit.errors import ConfigError, InputError
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, open_source
from splitaudit.pipeline.report import Report
from splitaudit.pipeline.traffic import with_production
from splitaudit.reading.starter import starter_config


@with_shared_arguments
def report(
    data: Any = None,
    config: ConfigLike = None,
    *,
    production: Any = None,
    **shared: Unpack[AuditArguments],
) -> Report:
    """Audit a log under a config, or a split that another tool made. Nothing is written.

    Bad input raises `AuditError`; alerts raise nothing.

    Args:
        data: The log, or the folder of a split: a path, glob or URL, a list of them, or a Polars,
            pandas or Arrow table. Beside `train` and `test`, it is the full log.
        config: A YAML file, a preset's name, a mapping or a `Config`. Without one, a log is
            checked as it is, and not split.
        production: A sample of live traffic to hold the test against, in any form of `data`.
        overrides: Changes to the config's keys, as in `{"split.quantile": 0.95}`.
        memory: A cap such as `"4GB"`, beyond which the log is worked from disk.
        engine: Where the passes run: `"local"` or `"spark"`.
        spark_master: The URL of Spark's master.
        command: The command line to record as the way to repeat the run.
        train: A supplied split's training events, in any form that `data` takes.
        validation: Its validation targets.
        test: Its test targets.
        validation_input: Its validation histories.
        test_input: Its test histories.

    Example:
        >>> result = splitaudit.report("log.csv", "loo")
        >>> result.verdict, result.alerts[0].id
        ('error', 'future-training')
    """
    call = Call(data, config, shared)
    with engine_for(shared) as engine:
        source = open_source(data, [call.config], call.files)
        sample = None
        if production is not None:
            source, sample = with_production(source, production, call.config)
        pipeline = Loaded(source, engine).pipeline(call.config)
        examined = call.auditor.examine(pipeline, production=sample)
    return Report(examined.audit, examined, _inputs=call.inputs(production))


def init(data: Any, *, overrides: Overrides = ()) -> str:
    """Return the text of a commented config that fits a log.

    Args:
        data: The log, as for `report`.
        overrides: Keys of the `data` section that say how to read it, as in `{"data.time": "ts"}`.

    Example:
        >>> "user: user_id" in splitaudit.init("log.csv")
        True
    """
    if data is None:
        raise InputError("Name the log that the config is for, as in: splitaudit init log.csv")
    given = load_config(None, overrides)
    if others := sorted(given.model_fields_set - {"data"}):
        raise ConfigError(
            f"init takes only data keys. Write {others[0]} in the file that it makes."
        )
    return starter_config(data, given.data)
