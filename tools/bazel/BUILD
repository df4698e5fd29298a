exports_files(["describe.py"])
