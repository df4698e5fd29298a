#!/usr/bin/env bash
# Checks the Bazel targets with the `bazel` on PATH, after `python3 configure.py`.
# Works on a copy of the tree, since it breaks a patch on purpose.
set -euo pipefail
venv=$PWD/.venv
scratch=$(mktemp -d)
bazel() { command bazel --output_base="$scratch/root" "$@"; }
trap 'bazel shutdown; chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
mkdir "$scratch/tree"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$scratch/tree"
cp .tf_configure.bazelrc "$scratch/tree"
cd "$scratch/tree"
echo 'build --sandbox_add_mount_pair=/tmp' >> .tf_configure.bazelrc

expect_failed_tests() {
  local status=0
  bazel test --test_output=summary "$@" || status=$?
  [ "$status" = 3 ] || { echo "Expected failed tests from $*, got status $status"; exit 1; }
}

echo "== Bazel and pytest run the same files"
"$venv/bin/tfpatch" run -- pytest --collect-only -q | grep :: | cut -d: -f1 | sort -u > "$scratch/pytest"
bazel query 'labels(src, tests(//...) except attr(tags, manual, //...))' |
  sed 's|^//||; s|:|/|' | sort > "$scratch/bazel"
diff "$scratch/pytest" "$scratch/bazel"

echo "== The tests pass"
bazel test "${@:-//...}"

echo "== The wheel target gives the bytes of tfpatch wheel"
bazel build //tensorflow/tools/pip_package:wheel
"$venv/bin/tfpatch" wheel "$venv"/official-wheels/*.whl --out "$scratch/dist" > /dev/null
diff -r "$scratch/dist" bazel-bin/tensorflow/tools/pip_package/wheel_house

echo "== A passing test turns red on stock code, and when its patch is broken"
target=//tensorflow/python/ops:half_precision_loss_test
bazel test "$target"
sed -i 's/return dtypes.float32 if/return dtype if/' tensorflow/python/ops/half_precision_loss.patch
expect_failed_tests "$target"
cp "$OLDPWD/tensorflow/python/ops/half_precision_loss.patch" tensorflow/python/ops
expect_failed_tests --config=stock "$target"
