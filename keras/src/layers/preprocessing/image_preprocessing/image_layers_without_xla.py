"""Tells whether the layers that transform images can be compiled."""

from keras.src import backend

_OP = "ImageProjectiveTransformV3"


def can_compile_transforms() -> bool:
    """True on a TensorFlow whose XLA has a kernel or a lowering for them."""
    if backend.backend() != "tensorflow":
        return False
    from tensorflow.python.framework import kernels

    # XLA's kernels are listed once an op has run, as for the layer's seed.
    registered = kernels.get_registered_kernels_for_op(_OP).kernel
    if any(kernel.device_type.endswith("_JIT") for kernel in registered):
        return True
    try:
        from tensorflow.python.framework import xla_lowering
    except ImportError:
        return False
    return xla_lowering.is_registered(_OP)
