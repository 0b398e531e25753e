"""Train on several processes or machines. Run it again and it resumes from its checkpoint.

One machine:   torchrun --standalone --nproc-per-node 2 examples/distributed.py run.pt
Each of two:   torchrun --nnodes 2 --nproc-per-node 8 --rdzv-backend c10d --rdzv-id job \\
                   --rdzv-endpoint FIRST_MACHINE:29400 examples/distributed.py run.pt
"""

import os
import sys

import torch
import torch.distributed as dist
from sklearn.datasets import make_classification
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from wauc_fast import SACCL, Costs, CostSpaceLoss

torch.manual_seed(0)
on_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
if on_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo")
rank = dist.get_rank()
world = dist.get_world_size()

X, y = (
    torch.tensor(a).float() for a in make_classification(12_000, weights=[0.97], random_state=0)
)
train = TensorDataset(X[:10_000], y[:10_000])
validation = [(X[10_000 + rank :: world], y[10_000 + rank :: world])]  # the ranks' rows are pooled

model = DistributedDataParallel(
    nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 1)).to(device)
)
criterion = CostSpaceLoss(Costs.from_ratio_range(10, 50), prior=0.03)
history = SACCL(model, criterion, torch.optim.Adam(model.parameters(), 3e-3)).fit(
    DataLoader(train, 128, sampler=DistributedSampler(train)),
    epochs=5,
    validation=validation,
    checkpoint=sys.argv[1],
)
if rank == 0:
    print(history[-1])
dist.destroy_process_group()
