"""What the health checks keep of the batches: each class's weight, and some of the rows.

All of it stays on the batches' device until it is asked for, so no step waits.
"""

import random

import torch
from torch import Tensor

from wauc_fast.common.batches import Batch, read_rows
from wauc_fast.training.validation import Reading

#: The sample holds at most this many logits, spread over the epoch.
KEPT_ELEMENTS = 2**17
#: Small batches are taken in this many at a time.
WAITING_BATCHES = 64
#: 2^31 over the golden ratio. Its multiples fall evenly, also if only every k-th is taken.
GOLDEN = 1_327_217_885


class Sample:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._draws = random.Random(0)  # its own, so that the run's generators are left alone
        self._waiting: list[Batch] = []
        self._waiting_elements = 0
        self._kept: list[Batch] = []
        self._kept_elements = 0
        #: One row in this many is kept.
        self._every = 1
        self._totals: Tensor | None = None
        self._rows = 0
        self._examples = 0

    def add(self, batch: Batch, examples: int) -> None:
        """An example, such as an image, may have many rows."""
        self._rows += len(batch.logits)
        self._examples += examples
        self._waiting_elements += batch.logits.numel()
        if len(self._waiting) == WAITING_BATCHES or self._waiting_elements > KEPT_ELEMENTS:
            self._waiting.append(batch)
            self._take_in()
        else:  # a loader or a CUDA graph may write the next batch into the same memory
            self._waiting.append(Batch._make(p if p is None else p.clone() for p in batch))

    def rows(self) -> Batch | None:
        """On the host, in the order in which they came."""
        self._take_in()
        if not self._kept:
            return None
        return Batch._make(p if p is None else p.cpu().double() for p in joined(self._kept))

    def totals(self) -> Tensor | None:
        """(labels, 3), over every row: the negatives' weight, the positives', and their squares.

        The squares are as if all the rows of an example were alike, which is the worst case for
        the error of a rate.
        """
        self._take_in()
        if self._totals is None:
            return None
        rows_of_an_example = self._rows / max(self._examples, 1)
        return self._totals.cpu().double() * torch.tensor([1, 1, max(rows_of_an_example, 1)])

    def _take_in(self) -> None:
        if not self._waiting:
            return
        batch = joined(self._waiting)
        self._waiting = []
        self._waiting_elements = 0

        rows = read_rows(batch, self._reading.ignore_index, soft=self._reading.shares)
        negative, positive = rows.class_weights()
        squares = (negative + positive).square()
        totals = torch.stack([each.sum(0) for each in (negative, positive, squares)], 1)
        self._totals = totals if self._totals is None else self._totals + totals

        self._kept.append(self._one_in(self._every, batch))
        self._kept_elements += self._kept[-1].logits.numel()
        while self._kept_elements > max(KEPT_ELEMENTS, 2 * batch.logits.shape[1]):
            self._kept = [self._one_in(2, joined(self._kept))]
            self._kept_elements = self._kept[0].logits.numel()
            self._every *= 2

    def _one_in(self, every: int, batch: Batch) -> Batch:
        """A row from each run of `every`. A fixed place in each would echo a periodic loader."""
        rows = len(batch.logits)
        runs = torch.arange(-(-rows // every), device=batch.logits.device)
        places = (runs * GOLDEN + self._draws.getrandbits(31)) % 2**31 * every // 2**31
        chosen = (runs * every + places) % max(rows, 1)
        return Batch._make(p if p is None else p[chosen] for p in batch)


def joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    logits, targets, given = zip(*batches, strict=True)
    if all(each is None for each in given):
        return Batch(torch.cat(logits), torch.cat(targets), None)
    weights = [torch.ones_like(b.logits) if b.weight is None else b.weight for b in batches]
    return Batch(torch.cat(logits), torch.cat(targets), torch.cat(weights))
