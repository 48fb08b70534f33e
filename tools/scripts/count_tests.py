"""Totals the GoogleTest cases in Meson's testlog.json, and fails unless all is well.

A suite that crashed, timed out, stopped early or ran nothing counts as one failed case.
"""

import json
import re
import sys


def cases(verdict: str, output: str) -> list[str]:
    return re.findall(rf"\[ +{verdict} +\] (\S+).* \(\d+ ms\)$", output, re.MULTILINE)


def main(log_path: str) -> int:
    passed = 0
    failed: list[str] = []
    with open(log_path, encoding="utf-8") as log:
        suites = [json.loads(line) for line in log]
    for suite in suites:
        output = suite.get("stdout") or ""
        good, bad, skipped = (cases(verdict, output) for verdict in ("OK", "FAILED", "SKIPPED"))
        passed += len(good)
        failed += bad
        for name in skipped:
            print(f"skipped: {name}")
        if "[  PASSED  ]" not in output or (suite["result"] != "OK" and not bad):
            failed.append(f"{suite['name']} did not end cleanly ({suite['result']})")
        elif not good + bad + skipped:
            failed.append(f"{suite['name']} has no tests")
    if not suites:
        failed.append("no suite ran")
    for name in failed:
        print(f"failed: {name}")
    print(f"{passed} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
