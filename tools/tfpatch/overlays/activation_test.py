"""Tests `tfpatch.activate()` and the rest of the public API."""

import inspect
import json
import subprocess
import sys

import pytest

import tfpatch as api
from tfpatch import installed, series
from tfpatch.conftest import PAINT, SHOW, make_wheel, write

ON = "import tfpatch; tfpatch.activate('series')\n"
REFUSED = f"try: {ON}except tfpatch.Error as error: print(error)\n"


def python(env, code):
    write(env.root.parent, {"main.py": code})
    return subprocess.check_output([env.python, "main.py"], text=True, stderr=subprocess.STDOUT)


def test_this_process_and_its_children_are_patched_and_no_file_changes(stock, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    before = {path: path.read_bytes() for path in stock.site.glob("toy/**/*.*")}
    code = f"""if __name__ == "__main__":
    {ON}
    import multiprocessing, os, subprocess, sys
    for method in multiprocessing.get_all_start_methods():
        child = multiprocessing.get_context(method).Process(target=exec, args=[{SHOW!r}])
        child.start()
        child.join()
    subprocess.run([sys.executable, "-c", {SHOW!r}])
    {SHOW}
    state = dict(os.environ), list(sys.meta_path)
    {ON}
    assert state == (dict(os.environ), sys.meta_path) and tfpatch.status("series")["complete"]
    """
    assert python(stock, code) == "42 hello\n" * 5
    assert {path: path.read_bytes() for path in stock.site.glob("toy/**/*.*")} == before


def test_what_is_remembered_is_dropped_when_anything_changes(stock, root, here):
    quick = f"{ON}import sys; print('tfpatch.series' not in sys.modules, end=' '); {SHOW}"
    assert [python(stock, quick) for _ in "ab"] == ["False 42 hello\n", "True 42 hello\n"]
    assert "already imported" in python(stock, f"import toy\n{REFUSED}")
    write(root, {"toy/helper.py": "ANSWER = 43\n"})
    assert python(stock, quick) == "False 43 hello\n"
    for copy in here.glob("cache/*/files/toy/core.py"):
        copy.unlink()
    assert python(stock, quick) == "False 43 hello\n"
    for compiled in here.glob("cache/**/*.pyc"):
        compiled.write_bytes(compiled.read_bytes()[:40])
    assert python(stock, quick) == "False 43 hello\n"
    write(stock.site, {"toy/core.py": "pass\n"})
    assert "patch answer does not fit" in python(stock, REFUSED)


def test_nothing_to_do_on_patched_wheels(patched, here):
    assert python(patched, f"import toy.core\n{ON}{SHOW}") == "42 hello\n"
    assert not (here / "cache").exists()


def test_run_has_chosen_the_code(stock):
    code = f"import toy.core\n{ON}{SHOW}"
    assert stock.tfpatch("run", "--", "python", "-c", code) == "42 hello\n"
    printed = stock.tfpatch("run", "--stock", "--", "python", "-c", code)
    assert printed.startswith("41 hi\n") and "nothing under `tfpatch run --stock`" in printed


def test_too_late(stock):
    printed = python(stock, f"import paint\n{REFUSED}{SHOW}")
    assert "paint: already imported" in printed and "Restart" in printed and "41 hi" in printed


def test_a_misfit_is_named_and_nothing_is_applied(env, here):
    env.unpack(make_wheel(here))
    env.unpack(make_wheel(here, "keras", "3.17.0", PAINT | {"paint/pot.py": b"pass\n"}))
    printed = python(env, REFUSED + SHOW)
    assert "patch colour does not fit" in printed and printed.endswith("41 hi\n")


def test_nothing_installed(env):
    assert "neither TensorFlow nor Keras" in python(env, REFUSED)


def test_sources_that_hide_the_installed_package(stock, here):
    write(here, {"toy/__init__.py": ""})
    assert "which no installed wheel accounts for" in python(stock, REFUSED)


def test_status_is_a_plain_function(stock):
    assert inspect.isfunction(api.status)
    code = "import tfpatch, json; print(json.dumps(tfpatch.status('series')))"
    assert json.loads(python(stock, code)) == json.loads(stock.tfpatch("status", "--json"))


def test_version(env):
    assert env.tfpatch("--version") == f"tfpatch {api.__version__}\n"


CELLS = [
    "import tfpatch; tfpatch.activate(); import tensorflow as tf",
    "print(tf.nn.compute_average_loss(tf.fill([4096], tf.constant(30, tf.float16))).numpy())",
    "from tensorflow.python.ops import init_ops\n"
    "print('def _to_int' in tf.autograph.to_code(init_ops._compute_fans))",
    "init_ops._compute_fans([None, 2])",
]


@pytest.mark.slow
def test_in_a_jupyter_kernel(here, monkeypatch):
    if not installed.versions(series.load()):
        pytest.skip("needs TensorFlow")
    manager = pytest.importorskip("jupyter_client").manager
    spec = {"argv": [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]}
    write(here, {"kernels/ours/kernel.json": json.dumps(spec)})
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(here))
    shown = []
    with manager.run_kernel(kernel_name="ours", startup_timeout=300) as client:
        for cell in ["%colors nocolor", *CELLS]:
            client.execute_interactive(cell, output_hook=shown.append, timeout=300)
    contents = [message["content"] for message in shown]
    assert "".join(c["text"] for c in contents if c.get("name") == "stdout") == "30.0\nTrue\n"
    (traceback,) = ["".join(c["traceback"]) for c in contents if "traceback" in c]
    assert "raise TypeError(" in traceback and "Cannot compute fan_in" in traceback
