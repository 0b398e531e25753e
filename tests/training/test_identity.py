"""`resume="auto"` refuses the checkpoint of another run, and never that of the same one."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn, optim
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
)

from tests.small_models import LOSSES, network, parameters_of, same_state, state_of
from tests.training.runs import (
    Interrupted,
    X,
    Y,
    assert_identical,
    batches_of,
    interrupt,
    seed_all,
    trainer_for,
)
from wauc_fast import SACCL
from wauc_fast.training.data_summary import first_difference, summary_of

FOLD = np.arange(96)
OTHER_FOLD = np.arange(32, 128)


class Augmented(Dataset):
    """It draws from a generator of its own, and keeps what it drew."""

    def __init__(self, rows):
        self.X = X[rows].numpy()
        self.y = Y[rows].tolist()
        self.draws = np.random.default_rng(np.random.randint(2**31))
        self.last = self.draws.normal(size=3)
        self.cache = {}

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        self.last = self.cache[row] = self.X[row] + self.draws.normal(size=3) / 10
        return self.last, self.y[row]


class Stream(IterableDataset):
    def __init__(self, rows):
        self.frame = pd.DataFrame(X[rows].numpy()).assign(label=Y[rows].numpy())

    def __iter__(self):
        for row in self.frame.sample(frac=1).to_numpy():
            yield row[:3].copy(), row[3]


class Files(Dataset):
    def __init__(self, rows):
        folder = f"/scratch/{np.random.randint(2**31)}"
        self.samples = [(f"{folder}/{row}.png", 0) for row in rows]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, place):
        row = int(self.samples[place][0].rpartition("/")[2].removesuffix(".png"))
        return X[row], Y[row]


def standardised(rows):
    return (X[rows] - X[rows].mean(0)) / X[rows].std(0)


LOADERS = {
    "batches": lambda rows: batches_of(X[rows], Y[rows], 40),
    "mappings": lambda rows: [{"input": x, "labels": y} for x, y in batches_of(X[rows], Y[rows])],
    "standardised": lambda rows: [(standardised(rows), (torch.arange(96) < 30).double())],
    "tensors": lambda rows: DataLoader(TensorDataset(X[rows], Y[rows]), 48, True),
    "examples": lambda rows: DataLoader(list(zip(X[rows], Y[rows], strict=True)), 48, True),
    "subset": lambda rows: DataLoader(Subset(TensorDataset(X, Y), rows.tolist()), 48, True),
    "sampler": lambda rows: DataLoader(TensorDataset(X, Y), 48, sampler=SubsetRandomSampler(rows)),
    "joined": lambda rows: DataLoader(ConcatDataset(map(Augmented, np.split(rows, 2))), 48, True),
    "augmented": lambda rows: DataLoader(Augmented(rows), 48, True),
    "stream": lambda rows: DataLoader(Stream(rows), 48),
    "files": lambda rows: DataLoader(Files(rows), 48, True),
}


def fit(loader, epochs, path, trainer=None, **options):
    trainer = trainer or trainer_for(nn.BCEWithLogitsLoss())
    return trainer.fit(loader, epochs, checkpoint=path, progress=False, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.pt"


@pytest.mark.parametrize("kind", LOADERS)
def test_another_fold_is_refused_and_the_same_rows_in_another_order_resume(kind, path):
    make = LOADERS[kind]
    first = fit(make(FOLD), 1, path)
    saved = path.read_bytes()
    trainer = trainer_for(nn.BCEWithLogitsLoss())
    before = state_of(trainer.model)
    with pytest.raises(ValueError, match="a run on other data: loader.*resume=True"):
        fit(make(OTHER_FOLD), 2, path, trainer)
    assert path.read_bytes() == saved and same_state(trainer.model, before)
    assert fit(make(np.random.permutation(FOLD)), 2, path)[:1] == first


@pytest.mark.parametrize("kind", ["augmented", "stream", "sampler"])
def test_telling_draws_nothing(kind, path):
    def run(checkpoint):
        seed_all(1)
        trainer = trainer_for(nn.BCEWithLogitsLoss())
        return trainer, fit(LOADERS[kind](FOLD), 2, checkpoint, trainer)

    assert_identical(run(path), run(None))


def test_a_generator_loses_no_batch(path):
    fit(iter(batches_of(X[:96], Y[:96])), 1, path)
    trainer = trainer_for(nn.BCEWithLogitsLoss())
    seen = []
    trainer.model.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    fit((each for each in batches_of(X[:96], Y[:96])), 2, path, trainer)
    assert seen == [64, 32]


def test_other_targets_other_validation_rows_and_another_kind_of_loader(path):
    options = {"validation": LOADERS["batches"](OTHER_FOLD), "costs": 0.7}
    fit([(X[:96], Y[:96])], 1, path, **options)
    with pytest.raises(ValueError, match=r"loader\[:\]\[1\] differs"):
        fit([(X[:96], 1 - Y[:96])], 2, path, **options)
    with pytest.raises(ValueError, match="validation.* differs"):
        fit([(X[:96], Y[:96])], 2, path, validation=LOADERS["batches"](FOLD), costs=0.7)
    with pytest.raises(ValueError, match="other data"):
        fit(LOADERS["tensors"](OTHER_FOLD + 100), 2, path)
    assert len(fit(LOADERS["tensors"](FOLD), 2, path)) == 2


def test_resume_true_is_the_users_word(path):
    fit(LOADERS["batches"](FOLD), 1, path)
    trainer = trainer_for(nn.BCEWithLogitsLoss(), 0.5)
    assert len(fit(LOADERS["batches"](OTHER_FOLD), 2, path, trainer, resume=True)) == 2
    assert trainer.optimizer.param_groups[0]["lr"] == 0.02
    # The run is now one of those rows, and still of its first rate.
    assert len(fit(LOADERS["batches"](OTHER_FOLD), 3, path)) == 3
    with pytest.raises(ValueError, match="lr was 0.02"):
        fit(LOADERS["batches"](OTHER_FOLD), 4, path, trainer_for(nn.BCEWithLogitsLoss(), 0.5))


def differs(one, other):
    return first_difference([summary_of(each) for each in one], [summary_of(e) for e in other])


def test_ranks_may_share_the_rows_out_in_any_way():
    def shared(rows, world):
        return [[(X[part], Y[part])] for part in np.split(rows, world)]

    shuffled = np.random.default_rng(0).permutation(FOLD)
    assert not differs(shared(FOLD, 2), shared(shuffled, 2))
    assert not differs(shared(FOLD, 2), shared(shuffled, 8))
    assert not differs([LOADERS["tensors"](FOLD)] * 2, [LOADERS["tensors"](FOLD)] * 8)
    assert differs(shared(FOLD, 2), shared(OTHER_FOLD, 8))


def test_rounding_and_padding_are_no_difference_but_one_row_is():
    assert not differs([[(X, Y)]], [[((X.float() * 3 / 3), Y)]])
    assert differs([[(X, Y)]], [[(X.index_fill(0, torch.tensor([5]), 0), Y)]])
    texts = [torch.arange(length) for length in (3, 9, 4, 7)]

    def padded(order):
        pairs = [[texts[k] for k in order[:2]], [texts[k] for k in order[2:]]]
        return [[(nn.utils.rnn.pad_sequence(each, True, 1), Y[:2]) for each in pairs]]

    assert not differs(padded([0, 1, 2, 3]), padded([0, 2, 1, 3]))


@pytest.mark.parametrize("held", [list, np.array, pd.Series])
def test_files_of_one_name_are_told_apart_by_their_own_folders(held):
    def cases(root, rows):
        return [{"files": held([f"{root}/case_{row}/image.nii" for row in rows])}]

    assert differs(cases("/data", FOLD), cases("/data", OTHER_FOLD))
    assert not differs(cases("/data", FOLD), cases("/scratch/7", FOLD[::-1]))


def test_long_and_short_lists_of_numbers_are_read_alike():
    tokens = np.random.default_rng(0).integers(30_000, size=(40, 16))
    assert not differs([tokens.tolist()], [tokens.reshape(-1, 4).tolist()[::-1]])
    assert differs([tokens[1:].tolist()], [tokens[:-1].tolist()])


def test_what_cannot_be_read_is_counted(tmp_path):
    class Odd(Dataset):
        def __init__(self, rows):
            self.on_disk = np.memmap(tmp_path / f"{rows}", mode="w+", shape=(rows, 2))
            self.others = [
                torch.eye(3).to_sparse(),
                torch.empty(4, device="meta"),
                np.empty((0, 2)),
            ]
            self.texts = np.array(["\ud800", None], object)
            self.circle = [self]

    assert not differs([Odd(5)], [Odd(5)])
    assert differs([Odd(5)], [Odd(6)]) == ".on_disk"


def scheduled(kind=optim.Adam, rate=0.02, decay=0.0, length=9, **options):
    model = network()
    optimizer = kind(model.parameters(), rate, weight_decay=decay)
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, length)
    loss = LOSSES["cost_space"]()
    return SACCL(model, loss, optimizer, scheduler=scheduler, schedule_every="step", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rate": 0.003}, "lr was 0.02, and this run's is 0.003"),
        ({"decay": 0.1}, "weight_decay was 0,"),
        ({"kind": optim.AdamW}, "optimizer was Adam,"),
        ({"length": 20}, "scheduler.T_max was 9"),
        ({"max_grad_norm": 1}, "max_grad_norm was None"),
    ],
)
def test_other_settings_are_refused(change, message, path):
    batches = LOADERS["batches"](FOLD)
    fit(batches, 1, path, scheduled())
    with pytest.raises(ValueError, match=f"{message}.*resume=False"):
        fit(batches, 2, path, scheduled(**change))
    assert len(fit(batches, 2, path, scheduled(rate=np.float32(0.02), decay=0))) == 2


def test_a_baseline_is_not_given_another_runs_pos_weight(path):
    def baseline(weight):
        return trainer_for(nn.BCEWithLogitsLoss(pos_weight=torch.tensor(weight)))

    batches = LOADERS["batches"](FOLD)
    fit(batches, 1, path, baseline(2.0))
    with pytest.raises(ValueError, match="pos_weight was 2, and this run's is 9"):
        fit(batches, 2, path, baseline(9.0))
    assert len(fit(batches, 2, path, baseline(2.0))) == 2


def test_one_trainer_goes_on_after_an_interruption_but_not_at_a_new_rate(path):
    batches = LOADERS["batches"](FOLD)
    unbroken = scheduled()
    fit(batches, 3, None, unbroken)
    trainer = scheduled()
    fit(batches, 1, path, trainer)
    interrupt(trainer, after=4)
    with pytest.raises(Interrupted):
        fit(batches, 3, path, trainer)
    fit(batches, 3, path, trainer)
    assert torch.equal(parameters_of(trainer.model), parameters_of(unbroken.model))
    trainer.optimizer.param_groups[0]["lr"] = 0.5
    with pytest.raises(ValueError, match="this run's is 0.5"):
        fit(batches, 4, path, trainer)
