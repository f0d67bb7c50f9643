"""Says who is waiting for whom."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from anytile import _text
from anytile._sim.outcome import Actor, Channel, Outcome

_MAX_ENTRIES = 12


def describe_waits(outcome: Outcome) -> str:
    """The cycle of waits, or the chain that ends at an actor which has finished, and then the rest."""
    outcome = replace(outcome, actors=[_with_likely_peers(outcome, actor) for actor in outcome.actors])
    actors = outcome.actors
    blocked = [index for index, actor in enumerate(actors) if actor.wait]
    chain, is_cycle = _chain(actors, blocked)
    alike: dict[object, list[int]] = {}
    for index in dict.fromkeys([*chain, *blocked]):
        alike.setdefault(_likeness(actors[index]), []).append(index)
    causes = [_entry(outcome, members) for members in alike.values() if members[0] in chain]
    others = [_entry(outcome, members) for members in alike.values() if members[0] not in chain]

    heading = "These wait for each other, in a cycle:" if is_cycle else "These wait for what will never come:"
    lines = ["deadlock: no actor can go on.", heading, *_capped(causes)]
    if others:
        lines += ["Stuck behind them:", *_capped(others)]
    return "\n".join(lines)


def first_suspect(outcome: Outcome) -> int | None:
    """The actor to look at: one in the cycle of waits, or the nearest to the end of their chain."""
    actors = [_with_likely_peers(outcome, actor) for actor in outcome.actors]
    chain, is_cycle = _chain(actors, [index for index, actor in enumerate(actors) if actor.wait])
    return next((index for index in (chain if is_cycle else chain[::-1]) if actors[index].site), None)


def describe_counts(outcome: Outcome, push: str, pop: str) -> str:
    """What each side did to the channels that actors wait on, and what the other side has left undone."""
    lines: dict[object, str] = {}
    for wait in (actor.wait for actor in outcome.actors):
        if not wait or wait.channel is None:
            continue
        channel = outcome.channels[wait.channel]
        line = _counts(outcome, channel)
        if wait.kind == "filled" and channel.unpushed_at:
            line += f"\n    no {push} has followed the room that was reserved at {channel.unpushed_at}"
        elif wait.kind == "room" and channel.unpopped_at:
            line += f"\n    no {pop} has followed the wait at {channel.unpopped_at}"
        lines.setdefault((_family(channel.name), channel.pushed, channel.popped), line)
    return "\n".join(_capped(list(lines.values())))


def describe_surplus(hung: Outcome, deepened: Outcome, push: str, pop: str) -> str:
    """The channels that let a run finish only by growing to hold what is never taken out of them."""
    declared = {(channel.name, channel.place): channel.depth for channel in hung.channels}
    lines: dict[object, str] = {}
    for channel in deepened.channels:
        if not channel.leftovers or channel.depth <= declared.get(
            (channel.name, channel.place), channel.depth
        ):
            continue
        missing = f"a {pop} is missing in {_side(deepened, channel.consumer, 'its consumer')}"
        if channel.unpopped_at:
            missing += f", after the wait at {channel.unpopped_at}"
        if channel.popped:
            missing += f"; or {_side(deepened, channel.producer, 'its producer')} has a {push} too many"
        lines.setdefault(
            (_family(channel.name), channel.pushed, channel.popped),
            f"{_counts(deepened, channel)}\n    {missing}",
        )
    return "\n".join(_capped(list(lines.values())))


def _counts(outcome: Outcome, channel: Channel) -> str:
    return (
        f"  {channel.name}: {_side(outcome, channel.producer, 'the producer')} produced "
        f"{_text.count(channel.pushed, channel.unit)}, and "
        f"{_side(outcome, channel.consumer, 'the consumer')} consumed {channel.popped:,}"
    )


def _with_likely_peers(outcome: Outcome, actor: Actor) -> Actor:
    """An end of a channel that nothing has used yet can only be another actor's on the channel's tile."""
    wait = actor.wait
    if not wait or wait.peers or wait.channel is None or not (place := outcome.channels[wait.channel].place):
        return actor
    peers = [
        n
        for n, other in enumerate(outcome.actors)
        if other.place == place and other.wait and other is not actor
    ]
    return actor._replace(wait=wait._replace(peers=peers))


def _chain(actors: Sequence[Actor], blocked: Iterable[int]) -> tuple[list[int], bool]:
    """Follow waits from each actor that had to finish. A cycle explains more than a dead end does."""
    longest: list[int] = []
    explored: set[int] = set()
    for start in (index for index in blocked if not actors[index].daemon):
        path: list[int] = []
        step: int | None = start
        while step is not None and step not in explored:
            explored.add(step)
            path.append(step)
            wait = actors[step].wait
            stuck = [peer for peer in (wait.peers if wait else ()) if actors[peer].wait]
            # Of a semaphore's signallers, the waiter itself is the least likely to be the one awaited.
            step = next(
                (peer for peer in stuck if peer != step),
                step if stuck and wait and wait.channel is not None else None,
            )
        if step in path:
            return path[path.index(step) :], True
        longest = max(longest, path, key=len)
    return longest, False


def _family(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _likeness(actor: Actor) -> object:
    assert actor.wait
    kind, target, wanted, present, *_ = actor.wait
    # A vendor's words have their amounts in them, which stand apart from the numbers in names and places.
    amounts = re.findall(r"(?<= )\d[\d,]*(?![\d,]*\))", target) if kind == "suspended" else ()
    return _family(actor.name), kind, _family(target), *amounts, wanted, present, actor.site


def _entry(outcome: Outcome, members: Sequence[int]) -> str:
    actor = outcome.actors[members[0]]
    wait = actor.wait
    assert wait
    if wait.kind == "suspended":
        wish = wait.target
    elif wait.channel is not None:
        wish = _channel_wish(outcome.channels[wait.channel], wait.kind == "filled", wait.wanted, wait.present)
    elif wait.kind == "polling":
        wish = "polls memory that nothing changes"
    else:
        relation = "equal" if wait.kind == "equal" else "reach"
        wish = f"waits for {wait.target} to {relation} {wait.wanted:,}, and it is {wait.present:,}"
    peers = [outcome.actors[peer] for peer in wait.peers if wait.channel is not None or peer != members[0]]
    if peers:
        more = f" or {peers[1]}" if len(peers) == 2 else f" or {len(peers) - 1} others" if peers[1:] else ""
        state = ", which has finished" if all(peer.done for peer in peers) else ""
        wish += f"; that is up to {peers[0]}{more}{state}"
    elif wait.kind in ("filled", "room"):
        wish += f"; nothing has {'filled' if wait.kind == 'filled' else 'emptied'} it"
    lines = [f"  {actor} {wish}"]
    if actor.site:
        lines.append(f"    at {actor.site}")
    if members[1:]:
        last = outcome.actors[members[-1]]
        lines.append(f"    {len(members)} actors are stuck in this way, from this one to {last}")
    return "\n".join(lines)


def _channel_wish(channel: Channel, consumes: bool, wanted: int, present: int) -> str:
    amount = _text.count(wanted, channel.unit)
    if consumes:
        return f"waits for {amount} in {channel.name}, which holds {present:,} of {channel.depth:,}"
    return f"waits for room for {amount} in {channel.name}, which has {present:,} of {channel.depth:,} free"


def _side(outcome: Outcome, actor: int | None, otherwise: str) -> str:
    return otherwise if actor is None else str(outcome.actors[actor])


def _capped(entries: Sequence[str]) -> list[str]:
    hidden = len(entries) - _MAX_ENTRIES
    return [*entries[:_MAX_ENTRIES], *([f"  and {hidden} more"] if hidden > 0 else [])]
