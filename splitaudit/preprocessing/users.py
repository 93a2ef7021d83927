"""Steps that keep or drop whole users."""

from typing import Literal, Self

from pydantic import model_validator

from splitaudit.log.log import Log
from splitaudit.log.lottery import Lottery, portion, quantile_rank, user_lots
from splitaudit.options import Count, Fraction, exactly_one
from splitaudit.phrases import counted
from splitaudit.preprocessing.step import Outcome, Step


class DropHeavyUsers(Step):
    """Drop users with more events than `above`, or than the user at `quantile` has."""

    step: Literal["drop_heavy_users"] = "drop_heavy_users"
    above: Count | None = None
    quantile: Fraction | None = None

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        return exactly_one(self, "above", "quantile")

    @property
    def description(self) -> str:
        if self.above:
            return f"dropped users with over {counted(self.above, 'event')}"
        return f"dropped users above the {self.quantile} quantile of activity"

    @property
    def reason(self) -> str:
        return "heavy user"

    def apply(self, log: Log, seed: int) -> Outcome:
        most = self.above
        if self.quantile:
            most = int(log.census.lengths.at_rank(quantile_rank(self.quantile, log.size.users)))
        return Outcome(log.keep(lambda events: events.of_users(events.lengths <= most)))


class SampleUsers(Step):
    """Keep a random `count` or `share` of the users."""

    step: Literal["sample_users"] = "sample_users"
    count: Count | None = None
    share: Fraction | None = None

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        return exactly_one(self, "count", "share")

    @property
    def description(self) -> str:
        if self.share:
            return f"sampled {self.share * 100:g}% of the users"
        return f"sampled {counted(self.count or 0, 'user')}"

    @property
    def reason(self) -> str:
        return "user not sampled"

    def apply(self, log: Log, seed: int) -> Outcome:
        drawn = Lottery(log, lambda e: user_lots(e, seed, "sample_users")[e.users])
        [bar] = drawn.bars([self.count or portion(self.share or 1, drawn.count)])
        return Outcome(log.keep(lambda e: e.of_users(user_lots(e, seed, "sample_users") <= bar)))
