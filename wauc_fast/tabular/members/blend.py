"""Fitted members, mixed into one model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wauc_fast.common.arrays import Floats
from wauc_fast.tabular.members.protocol import Member
from wauc_fast.tabular.members.scorecard import REACH


class Blend(NamedTuple):
    """A weighted mean of logits. Both fields are keyed by the names in `MEMBERS`."""

    members: dict[str, Member]
    shares: dict[str, float]

    def mix(self, logits: dict[str, Floats]) -> Floats:
        reach = REACH if len(self.shares) > 1 else np.inf
        parts = (share * logits[name].clip(-reach, reach) for name, share in self.shares.items())
        return np.asarray(sum(parts))

    def logits(self, X: Floats) -> Floats:
        return self.mix({name: member.logits(X) for name, member in self.members.items()})

    def walk(self, X: Floats, start: Floats, spans: list[slice]) -> Iterator[Floats]:
        walks = (member.walk(X, start, spans) for member in self.members.values())
        for logits in zip(*walks, strict=True):
            yield self.mix(dict(zip(self.members, logits, strict=True)))
