import pytest


@pytest.mark.parametrize(
    "text",
    [
        "def f():\n    '''Doc.\n\n    >>> f()\n    1\n    '''\n    ...\n",
        "a\n<<<<<<< ours\n=======\n>>>>>>> main\n",
        "a\nIn [2]: y\n   ...: z\n",
        "@@\n context\n \n-old\n+new\n",
    ],
)
def test_strings_arrive_as_they_were_written(box, folder, text):
    box.python(f'open("literal", "w").write("""{text}""")')
    box.python(f"\n%%writefile magic\n{text}")
    assert (folder / "literal").read_text() == (folder / "magic").read_text() == text


@pytest.mark.parametrize("cell", ["\n    x = 6\n    x * 7", ">>> x = 6\n>>> x * 7", "In [1]: 6 * 7"])
def test_pasted_code_still_runs(box, cell):
    assert box.python(cell).output == "42\n"


def test_argparse_sees_no_arguments(box):
    assert box.python("import argparse; argparse.ArgumentParser().parse_args()").output == "Namespace()\n"


@pytest.mark.parametrize("stream", ["io.TextIOWrapper(sys.stdout.buffer)", "io.TextIOWrapper(sys.stdout.detach())"])
def test_wrapping_stdout_in_every_cell(box, stream):
    for number in range(3):
        cell = f"import gc, io, sys\nsys.stdout = {stream}\ngc.collect()\nprint({number})"
        assert box.python(cell, timeout=20).output == f"{number}\n"


def test_stdout_comes_back_after_a_cell_that_failed_with_it_replaced(box):
    assert "ZeroDivisionError" in box.python("import io, sys; sys.stdout = io.StringIO(); 1 / 0").output
    assert box.python("print('seen')").output == "seen\n"


def test_asyncio_run_is_told_to_await(box):
    assert "write `await main()`" in box.python("import asyncio; asyncio.run(asyncio.sleep(0))").output


def test_failed_command_says_so(box):
    assert "exit code 3" in box.python("!exit 3").output
    assert box.python("!true").output == ""
