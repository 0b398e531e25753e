"""The kinds of model that a blend is made of. Each has a fitted form and a training module."""

from wauc_fast.tabular.members.blend import Blend
from wauc_fast.tabular.members.forest import Forest
from wauc_fast.tabular.members.network import Network, Ramps
from wauc_fast.tabular.members.protocol import Member
from wauc_fast.tabular.members.scorecard import Scorecard

__all__ = ["MEMBERS", "Blend", "Forest", "Member", "Network", "Ramps", "Scorecard"]

#: Model files store these names. They train in this order, which a seed's result depends on.
MEMBERS: dict[str, type[Member]] = {"linear": Scorecard, "network": Network, "trees": Forest}
