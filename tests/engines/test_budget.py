import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.engines.budget import Budget, default_cap, format_size, parse_cap
from splitaudit.engines.choice import choose_engine
from splitaudit.errors import ConfigError

GB = 10**9


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4GB", 4 * GB),
        (" 1500 mb", 1.5 * GB),
        ("1.5G", 1.5 * GB),
        ("2GiB", 2**31),
        (".5t", 500 * GB),
    ],
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert parse_cap(text) == size


@pytest.mark.parametrize("text", ["", "4", "lots", "-1GB", "1,5GB", "4GBs", "1e9", "nanGB"])
def test_other_sizes_are_refused(text):
    with pytest.raises(ConfigError, match="is not a size"):
        parse_cap(text)


def test_a_cap_below_the_program_itself_is_refused():
    with pytest.raises(ConfigError, match="at least 600MB"):
        parse_cap("100MB")


@given(st.integers(250 * 10**6, 10**13))
def test_the_cap_that_a_message_offers_is_enough(working):
    assert Budget.of(parse_cap(format_size(Budget.cap_for(working)))).working >= working


def test_many_cores_do_not_outgrow_a_small_cap():
    budget = Budget.of(parse_cap("1500MB"))

    assert budget.threads(2) == 2
    assert 2 < budget.threads(128) < 8
    assert budget.threads(128, largest_shard=budget.most_events) == 1


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/job/memory.max": "max\n",
            "sys/fs/cgroup/pod/memory.max": f"{2 * GB}\n",
            "sys/fs/cgroup/pod/memory.current": f"{2 * GB}\n",
            "sys/fs/cgroup/pod/memory.stat": f"anon {GB}\ninactive_file {GB}\n",
        },
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{3 * GB}\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{2 * GB}\n",
        },
    ],
    ids=["cgroups 2", "cgroups 1"],
)
def test_the_default_respects_a_container(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert default_cap(tmp_path) == 0.8 * GB


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "sprak"}, "Did you mean 'spark'"),
        ({"engine": "spark", "memory": "4GB"}, "spark.executor.memory"),
    ],
)
def test_a_wrong_choice_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message), choose_engine(**arguments):
        pass
