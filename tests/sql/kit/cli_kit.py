"""Running the lockgraph program."""

import subprocess

from harness import BUILD, DIE_WITH_PARENT, PATIENCE_S

PROGRAM = BUILD / "bin" / "lockgraph"


def lockgraph(*arguments, status=0, **options):
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, encoding="utf-8",
                          timeout=PATIENCE_S, **options)
    assert done.returncode == status, done.stderr
    return done.stderr or done.stdout


def started():
    """The body of a fixture that starts the program, and kills it when the test ends."""
    processes = []

    def start_one(*arguments, program=(PROGRAM,), **options):
        processes.append(subprocess.Popen(
            [*DIE_WITH_PARENT, *program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, encoding="utf-8", **options))
        return processes[-1]

    yield start_one
    for process in processes:
        process.kill()
        process.communicate(timeout=PATIENCE_S)
