"""Which of a checkout's test files cover the files that are patched."""

import sys
from collections.abc import Iterable
from pathlib import Path

# Beside the tests that are named after a file, under tensorflow/python.
_ALSO = {
    "distribute/mirrored_run.py": ["mirrored_strategy", "mirrored_variable"],
    "eager/polymorphic_function/atomic_function.py": ["polymorphic_function_xla_jit"],
    "eager/polymorphic_function/function_context.py": ["polymorphic_function"],
    "keras/initializers/initializers_v2.py": ["init_ops_v2"],  # Upstream has deleted its test.
    "ops/array_grad.py": ["diag_op", "extract_*_patches_grad"],
    "ops/array_ops.py": ["diag_op", "extract_*_patches_op"],
    "ops/ctc_ops.py": ["ctc_loss_op", "ctc_decoder_ops"],
    "ops/custom_gradient.py": ["ops/gradients", "forwardprop"],
    "ops/default_gradient.py": ["ops/gradients", "backprop"],
    "ops/image_ops_impl.py": ["image_grad", "attention_ops"],
    "ops/linalg/linalg_impl.py": ["linalg_ops", "tridiagonal_*_op"],
    "ops/linalg_grad.py": ["svd_op", "qr_op", "self_adjoint_eig_op"],
    "ops/linalg_ops.py": ["norm_op", "self_adjoint_eig_op"],
    "ops/losses/util.py": ["nn_ops/losses"],
    "ops/math_ops.py": ["cwise_ops"],
    "ops/nn_grad.py": ["fractional_*_pool_op", "approx_topk", "ops/nn"],
    "ops/nn_impl_distribute.py": ["nn_loss_scaling_utilities"],
    "ops/nn_ops.py": ["ops/nn", "atrous_conv*", "softmax_op", "morphological_ops", "pool"],
    "ops/script_ops.py": ["py_func"],
    "ops/shape_util.py": ["tensor_util", "random_ops"],
    "ops/signal/util_ops.py": ["signal/shape_ops"],
    "ops/standard_ops.py": ["polymorphic_function_xla_jit"],  # It registers the lowerings.
    "saved_model/function_deserialization.py": ["saved_model/load"],
}
# In place of a test that is named after the file, beside it.
_IN_TF_KERAS = {
    "tf_keras/src/saving/legacy/hdf5_format.py": "save_weights",
    "tf_keras/src/saving/legacy/saved_model/load.py": "revive",
}


def _of_tensorflow(checkout: Path, path: str) -> set[Path]:
    root, name = checkout / "tensorflow/python", path.removeprefix("tensorflow/python/")
    stem = Path(name).stem.removesuffix("_impl")
    own = (root / name).with_name(f"{stem}_test.py")
    found = {own} if own.exists() else set()
    found.update(root.glob(f"kernel_tests/**/{stem}_test.py"))
    for pattern in _ALSO.get(name, []):
        found.update(root.glob(f"**/{pattern}_test.py"))
    return found


def _of_tf_keras(checkout: Path, path: str) -> set[Path]:
    source = checkout / path.replace("/src/", "/")
    own = source.with_name(f"{_IN_TF_KERAS.get(path, source.stem)}_test.py")
    return {own} if own.exists() else set()


def tests(package: str, checkout: Path, patched: Iterable[str]) -> list[str]:
    """The paths in `checkout`. Of Keras 3 that is every test file."""
    if package == "keras":
        found = set(checkout.glob("keras/src/**/*_test.py"))
    else:
        find = _of_tensorflow if package == "tensorflow" else _of_tf_keras
        each = {path: find(checkout, path) for path in patched}
        if bare := [path for path, files in each.items() if not files]:
            sys.exit(f"{checkout} has no test of {', '.join(bare)}. Name one in {__file__}.")
        found = set().union(*each.values())
    if not found:
        sys.exit(f"{checkout} holds no tests of {package}.")
    return sorted(path.relative_to(checkout).as_posix() for path in found)
