"""What the words in a file's name mean, as papers and libraries use them."""

from collections.abc import Mapping

from splitaudit.results import Subset


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


TRAIN = _set("train training trn base rtrain")
VALIDATION = _set("val valid validation validate validating dev vali vad vld rvalid rval")
TEST = _set("test testing tst rtest")
VAGUE: Mapping[str, tuple[Subset, ...]] = {
    "tune": ("validation_target",),
    "tuning": ("validation_target",),
    "holdout": ("test_target",),
    "heldout": ("test_target",),
    "probe": ("test_target",),
    "future": ("test_target",),
    "te": ("test_target",),
    "eval": ("test_target", "validation_target"),
    "evaluation": ("test_target", "validation_target"),
    "history": ("train",),
    "tr": ("train",),
}
"""Words that mean a subset only where no plainer name has taken it: the first that is free."""
INPUT = _set("input inputs history tr")
"""Words that make a held-out file the input, and not the targets."""
FILLERS = _set("target targets te data set")
"""Words in which the files of one split may differ, beside those of subsets."""
STALE = _set("old bak backup")
"""Words for an earlier copy of a file."""
PURCHASES = _set("buy purchase purchases")
AUXILIARY = _set("click clicks view views pv ipv cart fav favorite collect")
"""Behaviours that a model learns from beside the purchases, on which alone it is tested."""
OUTCOMES = _set("result results metrics scores config params")
NEGATIVES = _set("negative negatives neg negs")
NOT_EVENTS = NEGATIVES | _set("map predictions candidates")
NOT_TABLES = _set(".py .ipynb .sh .log .pl .pt .pth")
OBJECTS = _set(".pkl .pickle .npy .npz")
"""The endings of files that a program often saves as a cache of the text beside them."""

LOG = _set(
    "inter inters interaction interactions rating ratings ratedmovies event events log logs "
    "transactions clicks views purchases behavior behaviors behaviour checkins reviews listens"
)
"""Words for the log among the files of a data set."""
USERS = _set("user users customers group groups")
ITEMS = _set("item items movies products articles books artists bundle bundles songs tracks news")
SIDE = (NOT_EVENTS | OUTCOMES) | _set(
    "maps mapping id ids idx index indices vocab unique remap meta metadata feat feats feature "
    "features emb embs embedding embeddings attr attribute attributes cat cate category categories "
    "genre genres occupation title titles name names text tags kg link links entity entities "
    "relation relations triples graph adj trust trusts social friends network size sizes num "
    "count counts len length lengths info stats statistics profile profiles popularity mask "
    "schema datamaps"
)
"""Words for files that describe users, items or the data set, and hold no events."""
ASPECTS = SIDE | USERS | ITEMS | _set("time times timestamp timestamps label labels")
"""Words that make train_WORD a companion of train, and not another split's."""
