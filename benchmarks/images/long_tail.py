"""Make the long-tailed file that the image experiments read, from CIFAR's binary version."""

import argparse
from pathlib import Path

import numpy as np

Data = dict[str, np.ndarray]
PARTS = "train", "val", "test"


def long_tail(images: np.ndarray, fine: np.ndarray, labels: np.ndarray) -> Data:
    """Class k of K keeps 0.01^(k / (K - 1)) of its images, split 70/15/15."""
    rng = np.random.default_rng(0)
    classes = fine.max() + 1
    rows = []
    for k in range(classes):
        own = rng.permutation(np.flatnonzero(fine == k))
        own = own[: int(len(own) * 0.01 ** (k / (classes - 1)))]
        rows.append(np.split(own, [round(0.7 * len(own)), round(0.85 * len(own))]))
    chosen = dict(zip(PARTS, map(np.concatenate, zip(*rows, strict=True)), strict=True))
    return {
        f"{axis}_{part}": values[at]
        for part, at in chosen.items()
        for axis, values in (("x", images), ("y", labels))
    }


def generated() -> Data:
    """Tiny images whose brightness depends on their class."""
    rng = np.random.default_rng(0)
    made = {}
    for part in PARTS:
        made[f"y_{part}"] = y = rng.integers(8, size=128)
        made[f"x_{part}"] = (
            rng.integers(150, size=(128, 8, 8, 3)) + 40 * (y == 2)[:, None, None, None]
        )
    return made


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="cifar-10-batches-bin or cifar-100-binary")
    parser.add_argument(
        "folder", type=Path, help="where to write cifar10_lt.npz or cifar100_lt.npz"
    )
    options = parser.parse_args(arguments)
    # A record of CIFAR-100 starts with its superclass, which is what the tasks use, then its class.
    heads = 2 if (options.source / "train.bin").exists() else 1
    files = sorted(options.source.glob("*.bin"))
    if not files:
        parser.error(f"{options.source} has no .bin file")
    records = np.concatenate([np.fromfile(path, np.uint8) for path in files]).reshape(
        -1, heads + 3072
    )
    images = records[:, heads:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    options.folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        options.folder / f"cifar{10**heads}_lt.npz",
        **long_tail(images, records[:, heads - 1].astype(int), records[:, 0]),
    )


if __name__ == "__main__":
    main()
