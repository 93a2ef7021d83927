"""Loads an export with RecBole, takes a training step, and writes down the rows that it got."""

import json
import sys
from pathlib import Path

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.context_aware_recommender.fm import FM
from recbole.model.general_recommender.bpr import BPR
from recbole.model.sequential_recommender.sasrec import SASRec


def rows(dataset):
    table, user, item = dataset.inter_feat, dataset.uid_field, dataset.iid_field
    columns = [dataset.id2token(field, table[field].numpy()).tolist() for field in (user, item)]
    if "label" in table:
        columns.append(table["label"].tolist())
    if "item_id_list" in table:
        lists = zip(table["item_id_list"].numpy(), table["item_length"].tolist(), strict=True)
        columns.append([dataset.id2token(item, ids[:length]).tolist() for ids, length in lists])
    return sorted(zip(*columns, strict=True))


def loaded(model, folder, config_file, **settings):
    settings |= {"data_path": str(folder.parent), "use_gpu": False}
    config = Config(model, folder.name, [str(config_file)], settings)
    loaders = data_preparation(config, create_dataset(config))
    assert model(config, loaders[0].dataset).calculate_loss(next(iter(loaders[0]))).isfinite()
    return [rows(loader.dataset) for loader in loaders]


if __name__ == "__main__":
    scratch, *pairs = map(Path, sys.argv[1:])
    del sys.argv[1:]  # RecBole would read them as settings.
    found = [
        {
            kind: loaded(model, fold, root / f"{kind}.yaml"),
            "sequential": loaded(
                SASRec, fold / "sequential", root / "sequential.yaml", train_neg_sample_args=None
            ),
        }
        for root, fold in zip(pairs[::2], pairs[1::2], strict=True)
        for kind, model in {"general": BPR, "context": FM}.items()
        if (root / f"{kind}.yaml").exists()
    ]
    (scratch / "loaded.json").write_text(json.dumps(found))
