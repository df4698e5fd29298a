"""The choice of GPUs, with a list of made-up ones in TensorFlow's context. No op runs."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from tfpatch.verify.arm import VARIABLE, Arm, Plan

SCRIPT = """
import json, tensorflow as tf
from tensorflow.python.eager import context
from tfpatch.verify.inside import devices, state

def fresh():
    context._reset_context()
    made = context.context()
    made.list_physical_devices()
    made._physical_devices += gpus
    made._visible_device_list = [*made._physical_devices]
    made._memory_growth_map = dict.fromkeys(gpus)
    made.ensure_initialized = lambda: None
    return made

def taken(made):
    return [[gpu.name[-1], made.get_memory_growth(gpu)] for gpu in made.get_visible_devices("GPU")]

gpus = [context.PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(4)]
made = fresh()
devices.strategy()
tf.config.set_visible_devices(gpus[1:], "GPU")
for gpu in gpus[1:]:
    tf.config.experimental.set_memory_growth(gpu, True)
devices.note_named(["/gpu:1", "GPU:2"])
made.ensure_initialized()
found = [taken(made)]
for devices.WORKER, state.PLAN.devices in [(1, 2), (0, 3)]:
    made = fresh()
    devices._take(state.FACTS["gpus"])
    found.append(taken(made))
print(json.dumps(found))
"""


@pytest.mark.slow
def test_arms_take_the_scripts_gpus_or_all_take_the_cpu():
    pytest.importorskip("tensorflow")
    orders = json.dumps([asdict(Arm("reference")), asdict(Plan(3, devices=2))])
    env = {**os.environ, VARIABLE: orders, "TF_CONFIG": '{"task": {"index": 0}}'}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=env)
    assert json.loads(output) == [[["2", True]], [["3", True]], []]
