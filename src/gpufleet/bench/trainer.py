"""Train the training benchmark's Keras model in one mode, and print the result as a line of JSON.

This file's text is run as a script by the Python that has TensorFlow, so it imports nothing of gpufleet. Each mode
needs a process of its own: TensorFlow fixes its devices when it starts, and keeps what it has compiled.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import socket
import sys
import tempfile
import time
import traceback
from typing import Any

FORMAT, VERSION = "gpufleet-training", 1
SET_UP_FAILED = 127
MODES = ("one-gpu", "mirrored", "mirrored-nccl", "mirrored-one-device", "cpu")

_NEED_A_GPU = ("one-gpu", "mirrored-nccl")
_HELD_OUT_SHARE = 0.2
_CAUSES = 12
_WIDTHS = (256, 128, 64)


def request(mode: str, recipe: dict[str, Any], advice: str) -> str:
    """Return the script's one argument. `advice` is printed if TensorFlow is missing."""
    return json.dumps({"mode": mode, "recipe": recipe, "advice": advice})


def result_line(mode: str, recipe: dict[str, Any], found: dict[str, Any]) -> str:
    head = {"format": FORMAT, "version": VERSION, "host": socket.gethostname().partition(".")[0]}
    return json.dumps({**head, "mode": mode, "recipe": recipe, **found})


def training_rows(rows: int) -> int:
    return rows - round(rows * _HELD_OUT_SHARE)


def _measure(mode: str, recipe: dict[str, Any]) -> dict[str, Any]:
    import keras
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    found = {"software": f"TensorFlow {tf.__version__}, Keras {keras.__version__}", "gpus": len(gpus)}
    if mode in _NEED_A_GPU and not gpus:
        return {**found, "skipped": "it needs a GPU, and TensorFlow sees none"}
    strategy, devices = _strategy(tf, mode, gpus, recipe["logical_cpus"])
    if recipe["batch"] < 2 * strategy.num_replicas_in_sync:
        return {**found, "skipped": f"a batch of {recipe['batch']} is too small: each device needs 2 rows"}
    x, y = _data(recipe)
    split = training_rows(recipe["rows"])
    keras.utils.set_random_seed(recipe["seed"])
    batches = tf.data.Dataset.from_tensor_slices((x[:split], y[:split]))
    # A shorter last batch would be compiled again, and could leave a device without rows.
    batches = batches.shuffle(split, seed=recipe["seed"]).batch(recipe["batch"], drop_remainder=True)

    started = time.perf_counter()
    with strategy.scope():
        model = _model(keras, recipe)
    start = hashlib.sha256(b"".join(array.tobytes() for array in (x, y, *model.get_weights()))).hexdigest()[:12]
    model.fit(batches.take(1), shuffle=False, verbose=0)  # TensorFlow compiles in the first step, not in compile()
    compiled = time.perf_counter()
    model.fit(batches, epochs=recipe["epochs"], shuffle=False, verbose=0)
    times = {"compile_s": compiled - started, "training_s": time.perf_counter() - compiled}

    scores = _scores(model(x[split:], training=False).numpy(), y[split:])
    if not all(map(math.isfinite, scores.values())):
        return {**found, "devices": devices, "error": "the training diverged: its predictions are not numbers"}
    logical_cpus = mode.startswith("mirrored") and not gpus
    return {**found, "devices": devices, "logical_cpus": logical_cpus, "start": start, **times, **scores}


def _strategy(tf: Any, mode: str, gpus: list[Any], logical_cpus: int) -> tuple[Any, str]:
    """Return the mode's distribution strategy, and a description of its devices."""
    used = {"cpu": [], "one-gpu": gpus[:1]}.get(mode, gpus)
    tf.config.set_visible_devices(used, "GPU")
    name = tf.config.experimental.get_device_details(used[0]).get("device_name", "GPU") if used else ""
    devices = f"{len(used)} x {name}" if used else "CPU"
    if not mode.startswith("mirrored"):
        return tf.distribute.get_strategy(), devices
    if not used:
        parts = [tf.config.LogicalDeviceConfiguration()] * logical_cpus
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
        devices = f"{logical_cpus} logical CPU devices, not GPUs"
    reduction = {
        "mirrored-nccl": tf.distribute.NcclAllReduce,
        "mirrored-one-device": tf.distribute.ReductionToOneDevice,
    }.get(mode)
    replicas = [device.name for device in tf.config.list_logical_devices("GPU" if used else "CPU")]
    return tf.distribute.MirroredStrategy(replicas, cross_device_ops=reduction() if reduction else None), devices


def _data(recipe: dict[str, Any]) -> tuple[Any, Any]:
    """Generate features and targets from a few hidden causes, so that a few rows are enough to learn from."""
    import numpy as np

    normal = np.random.RandomState(recipe["seed"]).standard_normal  # gives the same numbers in every version of NumPy
    rows, features, targets = recipe["rows"], recipe["features"], recipe["targets"]
    causes = normal((rows, _CAUSES))
    x = causes @ normal((_CAUSES, features)) + 2 * normal((rows, features))
    y = causes @ normal((_CAUSES, targets)) + 2 * np.tanh(causes @ normal((_CAUSES, targets)) / 2)
    y += normal((rows, targets))
    split = training_rows(rows)  # the held-out rows must not affect the scaling
    x, y = (((each - each[:split].mean(axis=0)) / each[:split].std(axis=0)).astype("float32") for each in (x, y))
    return x, y


def _model(keras: Any, recipe: dict[str, Any]) -> Any:
    layers = keras.layers
    stack = [keras.Input((recipe["features"],))]
    for width in _WIDTHS:
        stack += [layers.Dense(width), layers.BatchNormalization(), layers.LeakyReLU(), layers.Dropout(0.1)]
    model = keras.Sequential([*stack, layers.Dense(recipe["targets"])])
    model.compile(keras.optimizers.Adam(), loss="mse", jit_compile=False)  # Keras would use XLA in some modes only
    return model


def _scores(predicted: Any, actual: Any) -> dict[str, float]:
    errors = predicted.astype("float64") - actual
    r2 = 1 - (errors**2).mean(axis=0) / actual.var(axis=0)
    return {"mae": float(abs(errors).mean()), "mse": float((errors**2).mean()), "r2": float(r2.mean())}


def _main(mode: str, recipe: dict[str, Any], advice: str) -> int:
    try:
        import tensorflow  # noqa: F401
    except ImportError as error:
        print(f"gpufleet: {sys.executable} cannot import TensorFlow ({' '.join(str(error).split())[:100]}). {advice}")
        return SET_UP_FAILED
    try:
        found = _measure(mode, recipe)
    except Exception as error:
        traceback.print_exc()
        found = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"}
    print(f"\n{result_line(mode, recipe, found)}", flush=True)  # TensorFlow may have left a line unfinished
    return int("error" in found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:  # so that the user's keras.json is not read
        os.environ.update(KERAS_HOME=home, KERAS_BACKEND="tensorflow")
        sys.exit(_main(**json.loads(sys.argv[1])))
