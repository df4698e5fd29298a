load("//tools/bazel:defs.bzl", "pytest_package")

exports_files(["conftest.py"])

filegroup(
    name = "sources",
    srcs = glob(
        [
            "*.json",
            "*.py",
            "verify/*.py",
        ],
        exclude = [
            "*_test.py",
            "conftest.py",
        ],
    ),
    visibility = ["//visibility:public"],
)

pytest_package(data = [
    "build_files_test.py",
    "conftest.py",
    "export_test.py",
])
