"""Fitted members, mixed into one model."""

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
