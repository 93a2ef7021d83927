"""The options that strategies with a time cut share, and the plan that follows from a cut."""

from dataclasses import replace
from typing import Self

from pydantic import model_validator

from splitaudit.log.log import Log
from splitaudit.log.lottery import Lottery, portion, quantile_rank
from splitaudit.log.split import HoldoutName
from splitaudit.options import Count, Duration, Fraction, spell_duration
from splitaudit.splitting.divider import Cut, Divider, Validation
from splitaudit.splitting.splitter import Plan, Splitter, holdouts_under
from splitaudit.splitting.targets import Rule

_TARGETS = {
    "last": "each user's last held-out event as the target",
    "first": "each user's first held-out event as the target",
    "random": "a random held-out event of each user as the target",
    "all": "all held-out events as targets",
    "successive": "each held-out event in turn as the target",
}


class TimeCut(Splitter):
    validation: Validation = "by_time"
    validation_quantile: Fraction | None = None
    validation_users: Count | Fraction | None = None
    target: Rule = "last"
    gap: Duration | None = None
    train_window: Duration | None = None
    disjoint_users: bool = False
    min_train_events: Count = 1

    @model_validator(mode="after")
    def _options_fit_the_validation(self) -> Self:
        for key, kind in {"validation_quantile": "by_time", "validation_users": "by_user"}.items():
            if getattr(self, key) is not None and self.validation != kind:
                raise ValueError(f"{key} needs validation: {kind}")
        return self

    def plan(self, log: Log, seed: int, cut: Cut) -> Plan:
        divider = self._divider(log, seed, cut)
        cuts: dict[HoldoutName, int] = {"test": cut.last}
        shares: dict[HoldoutName, float] = {"test": cut.share} if cut.share else {}
        if self.validation == "by_time":
            cuts["validation"], share = self._validation_cut(log, divider)
            divider = replace(divider, validation_cut=cuts["validation"])
            if share and cut.share:
                shares["validation"] = share
        elif self.validation == "by_user":
            divider = replace(divider, validation_bar=self._validation_bar(log, divider))

        holdouts = holdouts_under(self.validation)
        disjoint = holdouts if self.disjoint_users else holdouts[: self.validation == "by_user"]
        intent = self.intent(
            self._describe(log, cuts),
            holdouts,
            cuts=cuts,
            shares=shares,
            disjoint=tuple(disjoint),
            successive=self.target == "successive",
        )
        return Plan(divider.divide, intent)

    def _divider(self, log: Log, seed: int, cut: Cut) -> Divider:
        ticks = log.clock.ticks
        window = None if self.train_window is None else ticks(self.train_window)
        return Divider(
            self.validation,
            self.target,
            self.min_train_events,
            self.disjoint_users,
            self.chooser(seed),
            cut,
            ticks(self.gap or 0),
            window,
        )

    def _validation_bar(self, log: Log, divider: Divider) -> int:
        """The highest lot of a user who is validated on."""
        drawn, wanted = Lottery(log, divider.validation_lots), self.validation_users or 0.1
        count = wanted if isinstance(wanted, int) else portion(wanted, drawn.count)
        return drawn.bars([count])[0]

    def _validation_cut(self, log: Log, divider: Divider) -> tuple[int, float | None]:
        """The cut inside the past, and the share of the log that it was asked to hold out."""
        cut = divider.cut
        quantile = self.validation_quantile or cut.quantile
        if quantile is None:
            return divider.past_end - (cut.period or 0), None
        if self.min_train_events == 1 and cut.start is None:  # The past is the start of the log.
            past, events = log, log.events_until(divider.past_end)
        else:
            past = log.keep(divider.past)
            events = past.moments.grains.total
        if not events:
            return divider.past_end, None
        [last] = past.times_at([quantile_rank(quantile, events)])
        return last, (1 - quantile) * events / log.size.events

    def _describe(self, log: Log, cuts: dict[HoldoutName, int]) -> str:
        # A cut just before midnight is better known by the day that it opens.
        def after(last: int) -> str:
            opening, closing = log.clock.spell(last + 1), log.clock.spell(last)
            return f"from {opening}" if len(opening) < len(closing) else f"after {closing}"

        validation = {
            "by_time": f"on those {after(cuts.get('validation', cuts['test']))}",
            "by_user": "on the last past event of users taken out of train",
            "last_train_item": "on each user's last past event",
        }.get(self.validation)
        clauses = [
            f"tested on events {after(cuts['test'])}"
            + (f" and validated {validation}" if validation else "")
            + f", with {_TARGETS[self.target]}",
            self.gap and f"ended training {spell_duration(self.gap)} before the cut",
            self.train_window and f"trained on the last {spell_duration(self.train_window)}",
            self.min_train_events > 1
            and f"trained on users with at least {self.min_train_events} past events",
            self.disjoint_users and "took the target users out of train",
        ]
        return "; ".join(clause for clause in clauses if isinstance(clause, str))
