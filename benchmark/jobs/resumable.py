"""A PyTorch training that continues from its checkpoint by itself. Copy it, and put in your own model and data.

resumable.sbatch starts it on a cluster. On one machine: torchrun --standalone --nproc_per_node=2 resumable.py
"""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import count, islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

SAMPLES, FEATURES, BATCH = 65536, 32, 64  # BATCH is for each rank


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, default="checkpoint.pt", help="on a disk that all nodes share")
    parser.add_argument("--steps", type=int, default=10000)
    parser.add_argument("--save-every", type=int, default=1000, metavar="STEPS")
    parser.add_argument("--seed", type=int, default=0, help="of a new training; a checkpoint has its own")
    options = parser.parse_args()

    has_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
    if has_gpu:
        torch.cuda.set_device(device)
    # Longer than the job's hang=. If PyTorch gave up first, the job would fail by its own error, and not be restarted.
    dist.init_process_group("nccl" if has_gpu else "gloo", timeout=timedelta(minutes=30))
    train(options, device)
    dist.destroy_process_group()


def train(options: argparse.Namespace, device: torch.device) -> None:
    rank = dist.get_rank()
    inputs = torch.randn(SAMPLES, FEATURES, generator=torch.Generator().manual_seed(0)).to(device)
    targets = inputs.sin().sum(dim=1, keepdim=True)
    torch.manual_seed(options.seed)
    model = nn.Sequential(nn.Linear(FEATURES, 128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, 1)).to(device)
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())

    # DDP regroups the gradients after its first pass, which changes how their sums are rounded.
    # With that pass out of the way, a resumed run calculates exactly what an undisturbed one would.
    parallel(inputs[:BATCH]).sum().backward()

    step, seed = 0, options.seed
    if saved := load(options.checkpoint):
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step, seed = saved["step"], saved["seed"]
    say(f"resumed from step {step}" if saved else "started from step 0")

    for batch in islice(batches(seed, step), max(0, options.steps - step)):
        torch.manual_seed(hash((seed, step, rank)))  # for the dropout
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(parallel(inputs[batch]), targets[batch])
        loss.backward()
        optimizer.step()
        step += 1
        beat()
        if rank == 0 and (step % options.save_every == 0 or step == options.steps):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step, "seed": seed}
            save(state, options.checkpoint)
            say(f"saved step {step}, loss {loss.item():.4f}")
    say(f"finished at step {step}")


def batches(seed: int, step: int) -> Iterator[torch.Tensor]:
    """This rank's samples from that step on. Their order follows from the seed, so two numbers save all of it."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    steps_per_epoch = SAMPLES // (BATCH * ranks)
    first_epoch, done = divmod(step, steps_per_epoch)
    for epoch in count(first_epoch):
        order = torch.randperm(SAMPLES, generator=torch.Generator().manual_seed(hash((seed, epoch))))
        yield from order[rank::ranks].split(BATCH)[done:steps_per_epoch]
        done = 0


def save(state: dict, path: Path) -> None:
    """The file gets its name only when it is whole, so a crash at any moment leaves the last checkpoint."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with partial.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load(path: Path) -> dict:
    """One rank reads for all, because NFS may still show an older file to some nodes."""
    found = dist.get_rank() == 0 and path.exists()
    shared = [torch.load(path, map_location="cpu", weights_only=True) if found else {}]
    dist.broadcast_object_list(shared)
    return shared[0]


def beat() -> None:
    """Tell gpufleet that the training makes progress, even while it prints nothing."""
    if job := os.environ.get("SLURM_JOB_ID"):
        with suppress(OSError):  # never worth a crash
            Path(f"/dev/shm/gpufleet-heartbeat-{job}").touch()


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


if __name__ == "__main__":
    main()
