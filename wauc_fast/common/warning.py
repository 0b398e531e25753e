"""The warning of a run that has gone wrong. It needs no torch."""


class TrainingWarning(UserWarning):
    """Training went on, but its result is probably not what was wanted.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", TrainingWarning)  # such a run now raises
    """
