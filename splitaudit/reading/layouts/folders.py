"""Which file of a folder is which subset, going by the names that other tools give them."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path

from splitaudit.errors import InputError
from splitaudit.reading.files import entries, folder_of, local_names, names_of, shown
from splitaudit.reading.formats.registry import PICKLE_SUFFIXES
from splitaudit.reading.roles import candidates
from splitaudit.results import Subset

Files = dict[Subset, list[Path]]

FLAGS: Mapping[Subset, str] = {
    "train": "--train",
    "validation_input": "--validation-input",
    "validation_target": "--validation",
    "test_input": "--test-input",
    "test_target": "--test",
}
_VALIDATION = {"val", "valid", "validation", "validate", "dev", "vali"}
_TEST = {"test", "testing", "tst"}
_TRAIN = {"train", "training", "trn", "base"}
# Words that mean a subset only where no plainer name has taken it: the first that is free.
_VAGUE: Mapping[str, tuple[Subset, ...]] = {
    "tune": ("validation_target",),
    "tuning": ("validation_target",),
    "holdout": ("test_target",),
    "heldout": ("test_target",),
    "eval": ("test_target", "validation_target"),
    "evaluation": ("test_target", "validation_target"),
}
INPUT_OF: Mapping[Subset, Subset] = {
    "validation_target": "validation_input",
    "test_target": "test_input",
}
_SPLIT_KEYS = {"", "split", "subset", "set"}
_OUTCOMES = {"result", "results", "metrics", "scores", "config", "params"}
_NEGATIVES = {"negative", "negatives", "neg", "negs"}
_NOT_EVENTS = {*_NEGATIVES, "map", "predictions", "candidates"}
_NOT_TABLES = {".py", ".ipynb", ".sh", ".log", *PICKLE_SUFFIXES}
_SHARD = r"-\d+-of-\d+[^.]*"
_MOVIELENS_FOLD = r"[ur](\d|[ab])\.(base|train|test)"
_GRU4REC = {"_train_full": "_test", "_train_tr": "_train_valid"}


def holds_split(folder: Path) -> bool:
    """Whether the folder has train and a held-out subset, or a plainly named held-out one alone.

    The latter is a split that lacks a file.
    """
    for files in _folds(_innermost(folder), {}):
        held_out = [path for subset in files.keys() - {"train"} for path in files[subset]]
        if held_out and ("train" in files or all(map(_named_for_a_subset, held_out))):
            return True
    return False


def split_files(folder: Path) -> list[Files]:
    """The files of each subset, for each fold of the split in a folder."""
    folder = _innermost(folder)
    folds = _folds(folder, {})
    for files in folds:
        if any(len({re.sub(_SHARD, "", p.name) for p in paths}) > 1 for paths in files.values()):
            raise _several_splits_error(folder, files)
        for subset in ("train", "test_target"):
            if subset not in files:
                word = FLAGS[subset].removeprefix("--")
                raise InputError(
                    f"The folder {shown(folder)} has no {word} file, such as {word}.csv. "
                    "Name the files with --train and --test."
                )
    return folds


def subsets_among(paths: Sequence[Path]) -> Files:
    """The files and folders named for subsets, below the folder that all these files share."""
    whole = [path.absolute() for path in paths]
    if len(whole) < 2 or len({path.anchor for path in whole}) > 1:
        return {}
    depth = len(Path(os.path.commonpath(whole)).parts)
    steps = dict.fromkeys(
        path.parts[:n] for path in whole for n in range(depth + 1, len(path.parts) + 1)
    )
    return by_subset([Path(*step) for step in steps])


def refuse_split_among(paths: Sequence[Path], *, to_split: bool) -> list[str]:
    """Refuses a log whose files are named for several subsets, or else gives a caution about them.

    The train and targets of one split add up to a log, which may be split anew. With their inputs,
    the log itself or another split, events repeat.
    """
    found = subsets_among(paths)
    if len(found) < 2:
        return []
    named = {path for own in found.values() for path in own}
    one, other, *_ = (own[0] for own in found.values())
    others = [p for p in map(Path.absolute, paths) if named.isdisjoint([p, *p.parents])]
    if others and "train" not in found:  # Such as dev.csv and test.csv beside prod.csv.
        return []
    extra = [path for subset in INPUT_OF.values() for path in found.get(subset, ())]
    extra += [path for path in named if path.parent != one.parent] + others
    names = names_of([one, other, *sorted(extra)[:1]])
    pair = f"{names[0]} and {names[1]} are"
    if extra:
        raise InputError(
            f"{pair} a split, and read as one log with {names[2]}, their events may count twice. "
            f"Name one split's folder alone, such as {shown(one.parent)}, or only the files of "
            "the log. If they are all parts of one log, rename them."
        )
    if not to_split:
        raise InputError(
            f"{pair} a split, which would go unchecked if read as one log. Name them with --train "
            "and --test. To join them and split them anew, give a config with a split."
        )
    return [f"{pair} named as a split, but were joined into one log and split anew."]


def missing_shards(paths: Sequence[Path]) -> list[str]:
    """A caution for each set of shards, such as train-00000-of-00003, of which some are absent."""
    sets: dict[tuple[Path, str, int], set[Path]] = {}
    for path in paths:
        if shard := re.match(r"(.*)-\d+-of-(\d+)", path.name):
            sets.setdefault((path.parent, shard[1], int(shard[2])), set()).add(path)
    return [
        f"{shown(min(own))} is one of {total:,} shards, of which this run read only {len(own):,}."
        for (_, _, total), own in sets.items()
        if len(own) < total
    ]


def negatives_beside(data: object, read: Sequence[Path]) -> Path | None:
    """The file of the test's sampled negatives, if a folder of the data has exactly one."""
    folders = [_innermost(path) for path in local_names(data) if folder_of(path)]
    named = [
        path
        for folder in folders
        for path in entries(folder)
        if _NEGATIVES & (words := set(_words(path))) and words.isdisjoint(_TRAIN | _VALIDATION)
        if path.is_file() and path not in read
    ]
    return named[0] if len(named) == 1 else None


def subset_of(path: Path) -> Subset | None:
    """The subset that the name of a file or folder most likely means, if any."""
    return next(iter(_meanings(path)[1]), None)


def _meanings(path: Path) -> tuple[int, list[Subset]]:
    """How vague a name is (0 if plain), and the subsets that it may mean, best first.

    The last word that names a subset decides, so ab_test.train.csv is train.
    """
    words = _words(path)
    if _NOT_EVENTS & set(words) or path.suffix.lower() in _NOT_TABLES:
        return 0, []
    if "base" in words and path.suffix != ".base":
        words.remove("base")
    word = next((w for w in reversed(words) if w in _TRAIN | _VALIDATION | _TEST), None)
    if word in _TRAIN:
        return 0, ["train"]
    subsets: Sequence[Subset]
    if word:
        rank, subsets = 0, ["test_target" if word in _TEST else "validation_target"]
    elif (word := next((w for w in words if w in _VAGUE), None)) and _OUTCOMES.isdisjoint(words):
        rank, subsets = len(_VAGUE[word]), _VAGUE[word]
    else:
        return 0, []
    history = bool({"input", "inputs", "history", "tr"} & set(words))
    return rank, [INPUT_OF[subset] if history else subset for subset in subsets]


def _words(path: Path) -> list[str]:
    """The words of a name, in lower case and without an ending such as the `set` of `testset`."""
    if (key := _partition_key(path)) and any(
        candidates(role, [key]) for role in ("user", "item", "session")
    ):
        return []  # A user may well be called test.
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", path.name).lower()
    words = re.findall("[a-z]+", re.sub("(h[eo]ld)[-_ ]out", r"\1out", name))
    return [re.sub("(?<=...)(set|data)$", "", word) for word in words]


def _partition_key(path: Path) -> str:
    """The key of a name such as day=3. Any other name has the empty key."""
    return path.name.rpartition("=")[0].lower()


def _innermost(folder: Path) -> Path:
    """The folder past any that only hold another, as a Hugging Face repository holds `data`."""
    seen = set()
    while (real := folder.resolve()) not in seen:  # A link may lead back.
        seen.add(real)
        filled = (path for path in entries(folder) if not path.is_dir() or entries(path))
        inside = list(islice(filled, 2))
        if len(inside) == 1 and inside[0].is_dir() and not _is_subset(inside[0]):
            folder = inside[0]
    return folder


def _is_subset(folder: Path) -> bool:
    """Whether a folder is one subset, as train/ is, and ab_test/ is not if it holds a split."""
    return bool(subset_of(folder)) and len(by_subset(entries(folder))) < 2


def _named_for_a_subset(path: Path) -> bool:
    """Whether the name is plainly a held-out subset's: test.csv is, and ab_test_1.csv is not."""
    return bool(re.search(r"(^|\.)(test|val|valid|validation)(_input|_target)?\.", path.name))


def _folds(folder: Path, inherited: Files) -> list[Files]:
    """The files of each fold, each with the files `inherited` from the folders above it.

    Elliot numbers a folder for each fold, and within it one for each validation fold.
    """
    paths = entries(folder)
    if folds := _movielens_folds(paths):
        return folds
    files = inherited | by_subset(paths, inherited)
    numbered = [p for p in paths if re.fullmatch(r"(?i)(fold[-_ ]?)?[0-9]+", p.name) and p.is_dir()]
    numbered = [p for p in numbered if by_subset(entries(p))]
    numbered.sort(key=lambda path: int(re.sub(r"\D", "", path.name)))
    return [fold for path in numbered for fold in _folds(path, files)] or [files]


def _movielens_folds(paths: list[Path]) -> list[Files]:
    """The folds u1 to u5 of MovieLens, or ua and ub where those are absent."""
    folds: dict[str, list[Path]] = {}
    for path in paths:
        if found := re.fullmatch(_MOVIELENS_FOLD, path.name):
            folds.setdefault(found[1], []).append(path)
    return [by_subset(folds[key]) for key in [key for key in folds if key.isdigit()] or folds]


def by_subset(paths: list[Path], taken: Collection[Subset] = ()) -> Files:
    """Groups the paths by the subset that their names mean.

    Plain names choose first, so eval is the validation beside a test, and the test without. A vague
    name cannot mean a subset that is already `taken`.
    """
    meanings = {path: _meanings(path) for path in paths}
    # Among category=bus and category=train, the latter is no subset.
    columns = {
        _partition_key(path) for path, (_, subsets) in meanings.items() if not subsets
    } - _SPLIT_KEYS
    meanings = {path: own for path, own in meanings.items() if _partition_key(path) not in columns}
    files: Files = {}
    for rank in sorted({rank for rank, _ in meanings.values()}):
        gone = {*files, *taken} if rank else set()
        gone |= {INPUT_OF[subset] for subset in gone if subset in INPUT_OF}
        for path, (own, subsets) in meanings.items():
            if own == rank and (free := [subset for subset in subsets if subset not in gone]):
                files.setdefault(free[0], []).append(path)
    return files


def _several_splits_error(folder: Path, files: Files) -> InputError:
    """The error for a folder with several splits, with the flags that would choose one."""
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
