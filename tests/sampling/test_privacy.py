import polars as pl

import splitaudit


def test_a_study_of_ranks_records_no_user_id_of_its_config():
    config = {"preprocess": [{"step": "filter", "column": "user_id", "not_in": ["secret-user"]}]}
    ranks = pl.DataFrame({"steady": [20] * 40, "sharp": [1, 90] * 20})

    result = splitaudit.sampling(config=config, ranks=ranks, items=100, overrides={"sampling.n": 5})

    assert not any("secret-user" in text for text in result.files("out").values())
