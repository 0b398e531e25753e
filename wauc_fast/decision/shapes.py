"""Whether logits have the shape that a `DecisionRule` was fitted for."""

from wauc_fast.common.shapes import two_outputs_hint


def require_fitting_shape(
    shape: tuple[int, ...], axis: int | None, labels: int | None, elementwise: bool
) -> None:
    """Refuse logits that a rule was evidently not fitted for."""
    if axis is not None and not (-len(shape) <= axis < len(shape) and shape[axis] == labels):
        raise ValueError(
            f"The rule has {labels} labels on axis {axis}, but the logits have shape {shape}."
        )
    several = (len(shape) == 2 and shape[1] > 1) or two_outputs_hint(shape)
    if axis is None and not elementwise and several:
        remedy = two_outputs_hint(shape) or (
            " For several labels, fit the rule on logits of that shape. For several exclusive "
            "classes, use MulticlassRule."
        )
        raise ValueError(
            f"The rule is for one logit a row, but the logits have shape {shape}.{remedy}"
        )
