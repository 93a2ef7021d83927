"""Which file of a folder is which subset, going by the names that other tools give them."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from filecmp import cmp
from itertools import filterfalse, islice, product
from pathlib import Path

from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.files import absolute, entries, folder_of, local_names, names_of, shown
from splitaudit.reading.formats.registry import FORMATS
from splitaudit.reading.layouts.names import (
    ASPECTS,
    AUXILIARY,
    FILLERS,
    INPUT,
    NEGATIVES,
    NOT_EVENTS,
    NOT_TABLES,
    OBJECTS,
    OUTCOMES,
    PURCHASES,
    STALE,
    TEST,
    TRAIN,
    VAGUE,
    VALIDATION,
)
from splitaudit.reading.roles import candidates
from splitaudit.reading.streams import PACKED
from splitaudit.reading.tables import words_of
from splitaudit.results import Subset

Files = dict[Subset, list[Path]]

FLAGS: Mapping[Subset, str] = {
    "train": "--train",
    "validation_input": "--validation-input",
    "validation_target": "--validation",
    "test_input": "--test-input",
    "test_target": "--test",
}
INPUT_OF: Mapping[Subset, Subset] = {
    "validation_target": "validation_input",
    "test_target": "test_input",
}
_SPLIT_KEYS = {"", "split", "subset", "set"}
_SHARD = r"-\d+-of-\d+[^.]*"
# A quick look that spares thousands of part files the closer one.
_MAY_NAME_A_SUBSET = re.compile("|".join([*TRAIN, *VALIDATION, *TEST, *VAGUE, "h[eo]ld"]))
_MOVIELENS_FOLD = r"[ur](\d|[ab])\.(base|train|test)"
_MOST_CHOICES = 12
_BESIDE_REFIT = ("train", "valid")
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
    folds = [_one_split(folder, files) for files in _folds(folder, {})]
    for files in folds:
        if len(folds) == 1 and files.keys() == {"train", "validation_target"}:
            raise ChoiceError(
                f"The folder {shown(folder)} has no test file. To audit the validation as one:",
                [["--train", _glob(files["train"]), "--test", _glob(files["validation_target"])]],
                new_data=True,
            )
        for subset in ("train", "test_target"):
            if subset not in files:
                word = FLAGS[subset].removeprefix("--")
                raise InputError(
                    f"The folder {shown(folder)} has no {word} file, such as {word}.csv. "
                    "Name the files with --train and --test."
                )
    return folds


def passed_over(data: object, read: Sequence[Path]) -> list[str]:
    """A caution about the files of a split's folder that are named for subsets, but not `read`."""
    folders = [_innermost(path) for path in local_names(data)[:1] if folder_of(path)]
    folds = [files for folder in folders if holds_split(folder) for files in _folds(folder, {})]
    named = {path for files in folds for own in files.values() for path in own if path.is_file()}
    if not (others := sorted(named.difference(read))):
        return []
    return [
        f"Other files are named for subsets too, and were not audited: "
        f"{', '.join(names_of(others)[:_MOST_CHOICES])}."
    ]


def subsets_among(paths: Sequence[Path]) -> Files:
    """The files and folders named for subsets, below the folder that all these files share."""
    whole = [path.absolute() for path in paths]
    if len(whole) < 2 or len({path.anchor for path in whole}) > 1:
        return {}
    depth = len(Path(os.path.commonpath(whole)).parts)
    steps = dict.fromkeys(
        path.parts[:n] for path in whole for n in range(depth + 1, len(path.parts) + 1)
    )
    is_named = any(_MAY_NAME_A_SUBSET.search(step[-1].lower()) for step in steps)
    return by_subset([Path(*step) for step in steps]) if is_named else {}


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
    folders = dict.fromkeys(path.parent for path in paths if path.is_file())
    if extra and (inner := [folder for folder in folders if holds_split(folder)]):
        raise ChoiceError(
            f"{pair} a split, and read as one log with {names[2]}, their events may count twice. "
            "Name only the files of the log, or one split's folder alone:",
            [[str(folder)] for folder in inner[:_MOST_CHOICES]],
            new_data=True,
        )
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
    named = _negatives_in(folders, read)
    return named[0] if len(named) == 1 else None


def negatives_of(test: object, read: Sequence[Path]) -> tuple[Path | None, list[Path]]:
    """Of the negatives in the folder of a test's file: the one that has its name, and the others.

    The folder was not named, so it may hold those of other splits too.
    """

    def stem(path: Path) -> set[str]:
        return set(_words(path.with_suffix(""))) - TEST - FILLERS - NEGATIVES - {"sample"}

    tests = [path for path in map(absolute, local_names(test)) if path.name]
    try:
        named = _negatives_in({path.parent for path in tests if path.exists()}, read)
    except (InputError, OSError):  # A user may be allowed only the files that they named.
        return None, []
    own = [path for path in named if stem(path) in map(stem, tests)]
    chosen = own[0] if len(own) == 1 else None
    return chosen, [path for path in named if path != chosen]


def _negatives_in(folders: Collection[Path], read: Sequence[Path]) -> list[Path]:
    return [
        path
        for folder in folders
        for path in entries(folder)
        if (words := set(_words(path))).isdisjoint(TRAIN | VALIDATION)
        if NEGATIVES & words or "sample" in words
        if path.is_file() and path not in read and (NEGATIVES & words or _has_equal_lists(path))
    ]


def _has_equal_lists(path: Path) -> bool:
    """Whether a file begins with long lines of equally many integers, as S3Rec's samples do."""
    with path.open("rb") as file:
        lines = [file.readline(1 << 16).split() for _ in range(5)]
    return all(len(line) == len(lines[0]) > 10 and b"".join(line).isdigit() for line in lines)


def _has_counted_lines(path: Path) -> bool:
    """Whether a file's first lines each begin with the number of the cells after it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        lines = [line.split() for line in islice(file, 20)]
    return all(line[:1] == [b"%d" % (len(line) - 1)] for line in lines)


def subset_of(path: Path) -> Subset | None:
    """The subset that the name of a file or folder most likely means, if any."""
    return next(iter(_meanings(path)[1]), None)


def _meanings(path: Path) -> tuple[int, list[Subset]]:
    """How vague a name is (0 if plain), and the subsets that it may mean, best first.

    The last word that names a subset decides, so ab_test.train.csv is train.
    """
    if not _MAY_NAME_A_SUBSET.search(path.name.lower()):
        return 0, []
    words = _words(path)
    if NOT_EVENTS & set(words) or path.suffix.lower() in NOT_TABLES:
        return 0, []
    if "base" in words and path.suffix != ".base":
        words.remove("base")
    word = next((w for w in reversed(words) if w in TRAIN | VALIDATION | TEST), None)
    if word in TRAIN:
        return 0, ["validation_train" if path.stem == "validation_train" else "train"]
    subsets: Sequence[Subset]
    if word:
        rank, subsets = 0, ["test_target" if word in TEST else "validation_target"]
    elif (word := next((w for w in words if w in VAGUE), None)) and OUTCOMES.isdisjoint(words):
        rank, subsets = len(VAGUE[word]), VAGUE[word]
    else:
        return 0, []
    history = not INPUT.isdisjoint(words)
    return rank, [INPUT_OF.get(subset, subset) if history else subset for subset in subsets]


def _words(path: Path) -> list[str]:
    """The words of a name, in lower case and without an ending such as the `set` of `testset`."""
    if (key := _partition_key(path)) and any(
        candidates(role, [key]) for role in ("user", "item", "session")
    ):
        return []  # A user may well be called test.
    words = words_of(re.sub("(?i)(h[eo]ld)[-_ ]?out", lambda held: f"{held[1]}out", path.name))
    return [re.sub("(?<=...)(set|data|mat|matrix)$", "", word) for word in words]


def _partition_key(path: Path) -> str:
    """The key of a name such as day=3. Any other name has the empty key."""
    return path.name.rpartition("=")[0].lower()


def _innermost(folder: Path) -> Path:
    """The folder past any that only hold another, as a Hugging Face repository holds `data`."""
    seen = set()
    while (real := folder.resolve()) not in seen:  # A link may lead back.
        seen.add(real)
        filled = (path for path in entries(folder) if not folder_of(path) or entries(path))
        inside = list(islice(filled, 2))
        if len(inside) == 1 and folder_of(inside[0]) and not _is_subset(inside[0]):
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
    for path in (path for path in paths if "valid_train" in path.name):
        # Beside valid_test, and no valid, it is the history of the validation's users.
        if all(path.with_name(path.name.replace("valid_train", w)) in paths for w in _BESIDE_REFIT):
            meanings[path] = 0, ["validation_train"]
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


def _one_split(folder: Path, files: Files) -> Files:
    """The files of the only split among these, or else an error with the choices.

    Companions such as train_cat beside train are no split. One split saved in two forms is read in
    the plainer. A further file, such as test_cold beside train and test, does not unsettle them.
    """
    stems = {_stem(path) for paths in files.values() for path in paths}

    def is_companion(path: Path) -> bool:
        return tuple(w for w in _stem(path) if w not in ASPECTS | STALE) in stems - {_stem(path)}

    def is_transposed(path: Path) -> bool:
        """Whether it lists each item's users, beside a file that lists each user's items."""
        twin = path.with_name(path.name.replace("items", "users"))
        return twin != path and all(map(_has_counted_lines, (path, twin)))

    def is_auxiliary(path: Path) -> bool:
        """Whether it has train's views or carts, beside a file of its purchases."""
        is_other = path in files["train"] and not AUXILIARY.isdisjoint(_stem(path))
        is_tested = any(AUXILIARY.intersection(_stem(test)) for test in files["test_target"])
        return is_other and not is_tested and any(map(PURCHASES.intersection, stems))

    for is_extra in (is_companion, is_transposed, lambda path: path.suffix.lower() in OBJECTS):
        if _is_whole(rest := _without(files, is_extra)):
            files = rest
    if _is_single(files):
        return files
    if _is_whole(files) and _is_whole(rest := _without(files, is_auxiliary)) and _is_single(rest):
        return rest
    every = sorted(path for paths in files.values() for path in paths)
    families: dict[tuple[tuple[str, ...], ...], Files] = {}
    for subset, path in ((subset, path) for subset, paths in files.items() for path in paths):
        families.setdefault((_stem(path), _endings(path)), {}).setdefault(subset, []).append(path)
    whole = {key: own for key, own in families.items() if _is_whole(own) and _is_single(own)}
    splits, stems = [*whole.values()], {stem for stem, _ in families}
    # Beside train.csv, train_2.csv may be a further part of it.
    in_parts = len({tuple(filterfalse(str.isdigit, stem)) for stem in stems}) < len(stems)
    if len(splits) == 1 and not in_parts:
        return splits[0]
    forms = {ending[0]: own for (_, ending), own in whole.items() if ending}
    known = [forms[s] for format in FORMATS for s in format.suffixes if s in forms]
    if len(stems) == 1 and len(known) == len(splits) > 0:
        return max(known, key=len)
    plain = next((own for (stem, _), own in whole.items() if not stem), None)
    if plain and len(splits) > 1 and _are_copies(files, plain):
        return plain
    pairs: list[Files] = [
        {"train": [train], "test_target": [test]}
        for old, new in _GRU4REC.items()
        for train in every
        if old in train.name and (test := train.with_name(train.name.replace(old, new))) in every
    ]
    mixed = (dict(zip(files, ([p] for p in own), strict=True)) for own in product(*files.values()))
    choices = pairs or (splits if len(splits) > 1 else mixed if _is_whole(files) else [])
    raise ChoiceError(
        f"The folder {shown(folder)} holds more than one split "
        f"({', '.join(path.name for path in every[:_MOST_CHOICES])}). Name the files of one:",
        [
            [word for s, flag in FLAGS.items() if s in own for word in (flag, _glob(own[s]))]
            for own in islice(choices, _MOST_CHOICES)
        ],
        new_data=True,
    )


def _are_copies(files: Files, originals: Files) -> bool:
    """Whether each file has the same bytes as the original of its subset."""
    return files.keys() == originals.keys() and all(
        cmp(path, originals[subset][0], shallow=False) for subset in files for path in files[subset]
    )


def _without(files: Files, is_extra: Callable[[Path], bool]) -> Files:
    kept = {subset: [p for p in paths if not is_extra(p)] for subset, paths in files.items()}
    return {subset: paths for subset, paths in kept.items() if paths}


def _is_whole(files: Files) -> bool:
    return {"train", "test_target"} <= files.keys()


def _is_single(files: Files) -> bool:
    """Whether each subset has one file, or the shards of one."""
    return all(len({re.sub(_SHARD, "", p.name) for p in own}) == 1 for own in files.values())


def _stem(path: Path) -> tuple[str, ...]:
    """The words that the files of one split share: a name without its subset and its ending."""
    name = re.sub(_SHARD, "", path.name).removesuffix("".join(_endings(path)))
    words = _words(Path(name))
    named = [n for n, word in enumerate(words) if word in TRAIN | VALIDATION | TEST]
    named = named or [n for n, word in enumerate(words) if word in VAGUE]
    # GRU4Rec's train_tr is another split's train, though test_tr is this one's input.
    fillers = FILLERS if subset_of(path) == "train" else FILLERS | INPUT
    return tuple(w for n, w in enumerate(words) if n not in named[-1:] and w not in fillers)


def _endings(path: Path) -> tuple[str, ...]:
    """The ending of a name, and that of its compression. The .test of a.test is none."""
    endings = path.suffixes[-2:] if path.suffix in PACKED else path.suffixes[-1:]
    return tuple(ending for ending in endings if not subset_of(Path(ending[1:])))


def _glob(paths: Sequence[Path]) -> str:
    """The one file, or a pattern for its shards."""
    return str(paths[0].with_name(re.sub(_SHARD, "-*", paths[0].name)))
