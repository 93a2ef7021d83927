"""`splitaudit split`."""

from typing import Annotated, Literal

from typer import Argument, Option

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say

Log = Annotated[
    list[str], Argument(metavar="DATA", help="The log: files, a glob, a folder of parts or a URL.")
]
Format = Annotated[
    Literal["parquet", "csv", "recbole"],
    Option("--format", case_sensitive=False, help="The format of the files."),
]
Force = Annotated[
    bool, Option("--force", help="Replace a different split, or write beside other files.")
]
EncodeIds = Annotated[
    bool, Option("--encode-ids", help="Number users and items from 1, and write the maps.")
]
History = Annotated[
    int,
    Option(
        "--history",
        metavar="N",
        help="With recbole: the items in a row for sequential models; 0 writes no such files.",
    ),
]


def split(
    data: Log,
    out: o.Out,
    config: o.ConfigPath = None,
    set_: o.Set = None,
    format: Format = "parquet",
    encode_ids: EncodeIds = False,
    history: History = 50,
    force: Force = False,
    user: o.User = None,
    item: o.Item = None,
    time: o.Time = None,
    memory: o.Memory = None,
    engine: o.EngineName = "local",
    spark_master: o.SparkMaster = None,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Write the subsets for training, with a manifest. To check them, run report on the folder."""
    with running(quiet, debug, [out / "manifest.json"]):
        from splitaudit.api.split import split
        from splitaudit.cli.exported import exported_lines

        overrides = o.overrides_of(set_, user, item, time)
        written = split(
            o.data_of(data),
            config,
            out=out,
            format=format,
            force=force,
            history=history,
            encode_ids=encode_ids,
            overrides=overrides,
            memory=memory,
            engine=engine,
            spark_master=spark_master,
        )
    if not quiet:
        say(exported_lines(written))
