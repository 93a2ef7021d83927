"""Which file of a folder is which subset, going by the names that other tools give them."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from splitaudit.errors import InputError
from splitaudit.reading.files import entries, shown
from splitaudit.results import Subset

Files = dict[Subset, list[Path]]

FLAGS: Mapping[Subset, str] = {
    "train": "--train",
    "validation_input": "--validation-input",
    "validation_target": "--validation",
    "test_input": "--test-input",
    "test_target": "--test",
}
_VALIDATION = {"val", "valid", "validation", "dev", "vali", "valset", "validset"}
_TEST = {"test", "testing", "testset"}
_TRAIN = {"train", "training", "trainset", "base"}
_NOT_EVENTS = {"negative", "negatives", "neg", "map", "predictions", "candidates"}
_NOT_TABLES = {".py", ".ipynb", ".sh", ".log", ".pkl", ".pickle", ".npy", ".npz", ".pt", ".pth"}
_SHARD = r"-\d+-of-\d+[^.]*"
_MOVIELENS_FOLD = r"[ur](\d|[ab])\.(base|train|test)"
_GRU4REC = {"_train_full": "_test", "_train_tr": "_train_valid"}


def holds_split(folder: Path) -> bool:
    """Train and a subset to evaluate on; or only the latter, which is a split that lacks a file."""
    for files in _folds(folder, {}):
        held_out = [path for subset in files.keys() - {"train"} for path in files[subset]]
        if held_out and ("train" in files or all(map(_named_for_a_subset, held_out))):
            return True
    return False


def split_files(folder: Path) -> list[Files]:
    """The files of each fold."""
    folds = _folds(folder, {})
    for files in folds:
        if any(len({re.sub(_SHARD, "", p.name) for p in paths}) > 1 for paths in files.values()):
            raise _ambiguous(folder, files)
        for subset in ("train", "test_target"):
            if subset not in files:
                word = FLAGS[subset].removeprefix("--")
                raise InputError(
                    f"The folder {shown(folder)} has no {word} file, such as {word}.csv. "
                    "Name the files with --train and --test."
                )
    return folds


def refuse_split_among(names: Sequence[str]) -> None:
    """Train and test alone add up to a log. With their inputs, or with the log, events repeat."""
    found = {subset_of(Path(name)): name for name in names}
    overlap = found.get("test_input") or found.get("validation_input") or found.get(None)
    if "train" in found and "test_target" in found and overlap:
        raise InputError(
            f"{found['train']} and {found['test_target']} are a split, and read as one log with "
            f"{overlap}, their events would count twice. Name the split's folder alone, or only "
            "the files of the log."
        )


def subset_of(path: Path) -> Subset | None:
    """The last word that names a subset decides, so ab_test.train.csv is train."""
    words = _words(path)
    if _NOT_EVENTS & set(words) or path.suffix.lower() in _NOT_TABLES:
        return None
    if "base" in words and path.suffix != ".base":
        words.remove("base")
    word = next((w for w in reversed(words) if w in _TRAIN | _VALIDATION | _TEST), None)
    history = bool({"input", "inputs", "history", "tr"} & set(words))
    if word in _VALIDATION:
        return "validation_input" if history else "validation_target"
    if word in _TEST:
        return "test_input" if history else "test_target"
    return "train" if word else None


def _words(path: Path) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", path.name).lower())


def _named_for_a_subset(path: Path) -> bool:
    """As test.csv and ml-1m.test.rating are, and ab_test_1.csv is not."""
    return bool(re.search(r"(^|\.)(test|val|valid|validation)(_input|_target)?\.", path.name))


def _folds(folder: Path, inherited: Files) -> list[Files]:
    """Elliot numbers a folder for each fold, and within it one for each validation fold."""
    paths = entries(folder)
    if folds := _movielens_folds(paths):
        return folds
    files = inherited | _by_subset(paths)
    numbered = [p for p in paths if re.fullmatch(r"(?i)(fold[-_ ]?)?[0-9]+", p.name) and p.is_dir()]
    numbered = [p for p in numbered if _by_subset(entries(p))]
    numbered.sort(key=lambda path: int(re.sub(r"\D", "", path.name)))
    return [fold for path in numbered for fold in _folds(path, files)] or [files]


def _movielens_folds(paths: list[Path]) -> list[Files]:
    """u1 to u5 divide the ratings five ways. ua and ub count only where those are absent."""
    folds: dict[str, list[Path]] = {}
    for path in paths:
        if found := re.fullmatch(_MOVIELENS_FOLD, path.name):
            folds.setdefault(found[1], []).append(path)
    return [_by_subset(folds[key]) for key in [key for key in folds if key.isdigit()] or folds]


def _by_subset(paths: list[Path]) -> Files:
    files: Files = {}
    for path in paths:
        if subset := subset_of(path):
            files.setdefault(subset, []).append(path)
    return files


def _ambiguous(folder: Path, files: Files) -> InputError:
    every = sorted(path for paths in files.values() for path in paths)
    pairs: list[Files] = [
        {"train": [train], "test_target": [test]}
        for old, new in _GRU4REC.items()
        for train in every
        if old in train.name and (test := train.with_name(train.name.replace(old, new))) in every
    ]
    lines = [
        " ".join(
            f"{flag} {shlex.quote(str(choice[s][0]))}" for s, flag in FLAGS.items() if s in choice
        )
        for choice in pairs or [files]
    ]
    return InputError(
        f"The folder {shown(folder)} holds more than one split "
        f"({', '.join(path.name for path in every[:12])}). Name the files of one, as in:\n  "
        + "\n  ".join(lines)
    )
