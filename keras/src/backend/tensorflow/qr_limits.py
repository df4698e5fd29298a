"""What TensorFlow's QR kernels can be trusted with."""

# The float16 kernel sums in float16, which cannot count further than this. A
# column's squared norm is then 5% off, and 100% at 32768 rows.
MAX_FLOAT16_ROWS = 2048
