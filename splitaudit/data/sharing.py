"""Lets independent measurements share their passes, while each is written as if it ran alone.

A pass costs a job on Spark, and a read of the log from disk. `map_together` runs each task up to
its next pass, makes one pass for all that wait on the same shards, and resumes them. Tasks are
greenlets: only one runs at a time, in a fixed order, so they need no locks.
"""

from collections.abc import Callable, Hashable, Iterable, MutableMapping
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

K = TypeVar("K", bound=Hashable)
S = TypeVar("S")
T = TypeVar("T")

_UNANSWERED = object()


class _Task(greenlet):
    """One call of `map_together`'s function. `begun` marks what tasks are computing `once`."""

    begun: set[tuple[int, Hashable]]


@dataclass
class _Request:
    """A task's wish for `run(function)`. Requests with equal keys can share a pass."""

    key: Hashable
    run: Callable[[Callable[[Any], Any]], Any]
    function: Callable[[Any], Any]
    answer: Any = _UNANSWERED


def map_together(function: Callable[[T], S], subjects: Iterable[T]) -> list[S]:
    """The function's result for each subject, from passes that the calls share.

    The calls must not depend on each other, except through `once` and lazy attributes.
    """
    outer = getcurrent()
    begun = outer.begun if isinstance(outer, _Task) else set()
    tasks = running = [_Task(partial(function, subject)) for subject in subjects]
    for task in tasks:
        task.begun, task.gr_context = begun, copy_context()
    results: dict[_Task, S] = {}
    try:
        while running:
            alike: dict[Hashable, list[_Request]] = {}
            for task in running:
                given = task.switch()
                if task.dead:
                    results[task] = given
                elif given:
                    alike.setdefault(given.key, []).append(given)
            running = [task for task in running if not task.dead]
            for requests in alike.values():
                _answer(requests)
            if running and not alike:  # They may wait for a task of an outer `map_together`.
                _wait()
    finally:
        for task in running:  # After an error the others unwind now, not when they are collected.
            task.throw()
    return [results[task] for task in tasks]


def shared_pass(
    key: Hashable, run: Callable[[Callable[[Any], Any]], Any], function: Callable[[Any], S]
) -> S:
    """`run(function)`, which is a pass. In a task, it is one with all others of this key."""
    request = _Request(key, run, function)
    _wait(request)
    answer: S = run(function) if request.answer is _UNANSWERED else request.answer
    return answer


def once(known: MutableMapping[K, S], key: K, compute: Callable[[], S]) -> S:
    """`known[key]`, computed first if it is missing. A task waits if another is computing it."""
    task, mark = getcurrent(), (id(known), key)
    begun = task.begun if isinstance(task, _Task) else set()
    while mark in begun:
        _wait()
    if key not in known:
        begun.add(mark)
        try:
            known[key] = compute()
        finally:
            begun.remove(mark)
    return known[key]


def _answer(requests: list[_Request]) -> None:
    """Answers all in one pass. If that fails each makes its own, so an error reaches its task."""
    first, functions = requests[0], [request.function for request in requests]
    with suppress(Exception):
        answers = shared_pass(first.key, first.run, lambda s: tuple(f(s) for f in functions))
        for request, answer in zip(requests, answers, strict=True):
            request.answer = answer


def _wait(request: _Request | None = None) -> None:
    """In a task, lets the others run until the next round of passes is over."""
    if isinstance(task := getcurrent(), _Task) and task.parent:
        task.parent.switch(request)
