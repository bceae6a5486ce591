import asyncio
import base64
import zipfile

import docx
import pptx
import pytest
from matplotlib.figure import Figure

from codeact import Sandbox

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_state_magics_commands_and_await(box):
    box.python("x = 20")
    assert box.python("import asyncio\nawait asyncio.sleep(0)\n%env A=b\n!echo $A\nx + 1").output == "env: A=b\nb\n21\n"
    assert "Return the number" in box.python("len?").output


def test_everything_comes_in_order(box):
    result = box.python(
        "import os, sys\nprint(1)\nos.system('echo 2')\nprint(3, file=sys.stderr)\ndisplay(4)\nprint(5)\n1/0"
    )
    assert result.is_error
    assert result.output.startswith("1\n2\n3\n4\n5\nTraceback")
    assert result.output.endswith("ZeroDivisionError: division by zero\n")
    assert result.output.count("\n") < 12
    assert "\x1b" not in result.output


def test_follows_the_shells_directory(box, folder):
    box.bash("mkdir sub; cd sub; echo 'value = 7' > near_module.py")
    assert box.python("open('made', 'w').close(); import near_module; near_module.value").output == "7\n"
    assert (folder / "sub" / "made").exists()


@pytest.mark.parametrize(
    ("name", "prelude"), [("plain", ""), ("in_venv", "python -m venv --without-pip v; . v/bin/activate;")]
)
def test_what_pip_installs_imports(box, folder, name, prelude):
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}_src/{name}.py", "value = 42")
        wheel.writestr(f"{name}.pth", f"{name}_src")
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    assert box.python(f"import {name}").is_error
    installed = box.bash(f'{prelude} pip --python "$(command -v python)" install --no-index *.whl')
    assert installed.exit_code == 0, installed.text
    assert box.python(f"import {name}; {name}.value").output == "42\n"


def test_input_fails_and_says_why(box):
    result = box.python("input('name? ')")
    assert result.is_error
    assert "nobody can type" in result.text


def test_exit_keeps_the_variables(box):
    box.python("x = 1; exit()")
    assert box.python("x").output == "1\n"


def test_dead_kernel_is_restarted(box):
    result = box.python("x = 1; print('last words'); import os; os._exit(9)")
    assert result.output == "last words\n"
    assert "status 9" in result.text
    assert "variables and imports are gone" in result.text
    assert box.python("'x' in dir()").output == "False\n"


def test_kernel_killed_between_cells(box):
    box.bash(f"kill -9 {box.python('import os; os.getpid()').output.strip()}; sleep 0.2")
    result = box.python("1 + 1")
    assert result.output == "2\n"
    assert "variables are gone" in result.text


def test_timeout_keeps_output_and_variables(box):
    result = box.python("x = 5\nwhile True: print(1)", timeout=0.5)
    assert result.output.startswith("1\n1\n")
    assert len(result.output) <= 30_000
    assert "Variables are kept" in result.text
    assert box.python("x").output == "5\n"


def test_timeout_interrupts_an_await(box):
    assert "Variables are kept" in box.python("import asyncio; await asyncio.sleep(900)", timeout=0.2).text


def test_call_that_ignores_interrupts_costs_the_kernel(box):
    result = box.python("print('before'); import itertools; sum(itertools.repeat(0))", timeout=0.2)
    assert result.output == "before\n"
    assert "kernel was killed" in result.text
    assert box.python("1 + 1").output == "2\n"


def test_cancelling_stops_the_cell(box):
    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(box.acall("execute_ipython_cell", code="x = 3; time.sleep(900)"), 0.3)

    box.python("import time")
    asyncio.run(give_up())
    assert box.python("x").output == "3\n"


def test_500_cells_all_answer(box):
    assert [box.python(f"{n} + 1").output for n in range(500)] == [f"{n + 1}\n" for n in range(500)]


def test_twelve_kernels_start_at_once(backend, tmp_path):
    async def answer(number):
        async with Sandbox(tmp_path, backend=backend) as box:
            return (await box.acall("execute_ipython_cell", code=f"{number}")).text

    async def all_answers():
        return await asyncio.gather(*map(answer, range(12)))

    assert asyncio.run(all_answers()) == [str(number) for number in range(12)]


def test_images(box):
    result = box.python(f"import base64, IPython.display as d; d.Image(base64.b64decode('{PIXEL}'))")
    assert [(image.media_type, image.read_bytes()) for image in result.images] == [
        ("image/png", base64.b64decode(PIXEL))
    ]


def test_viewing_and_searching_helpers(box, folder):
    (folder / "pkg").mkdir()
    (folder / "pkg" / "long.txt").write_text("".join(f"line {n}\n" for n in range(1, 301)))
    (folder / "blob").write_bytes(b"\0line 299")
    assert "lines 145-154 of 300]\n   145\tline 145\n" in box.python("open_file('pkg/long.txt', 150, 10)").output
    assert "lines 155-164 " in box.python("scroll_down()").output
    assert "lines 145-154 " in box.python("scroll_up()").output
    assert "lines 291-300 " in box.python("goto_line(300)").output
    assert box.python("search_file('line 300')").output.endswith("long.txt:300: line 300\n")
    assert box.python("search_dir('line 299')").output == "pkg/long.txt:299: line 299\n"
    assert "Only the first 100" in box.python("search_dir('line')").output
    assert box.python("find_file('*.txt')").output == "pkg/long.txt\n"
    assert box.python("open_file('absent')").output.endswith("absent does not exist.\n")


def test_file_editor_shares_the_editors_history(box, folder):
    assert "Created" in box.python("file_editor('create', 'a.txt', file_text='one')").output
    assert (folder / "a.txt").read_text() == "one"
    box.editor("undo_edit", "a.txt")
    assert not (folder / "a.txt").exists()


def test_document_helpers(box, folder):
    figure = Figure()
    figure.text(0, 0.5, "in a pdf")
    figure.savefig(folder / "a.pdf")
    document = docx.Document()
    document.add_paragraph("in a docx")
    document.add_table(1, 2).cell(0, 1).text = "cell"
    document.save(folder / "a.docx")
    slides = pptx.Presentation()
    slides.slides.add_slide(slides.slide_layouts[5]).shapes.title.text = "in a pptx"
    slides.save(folder / "a.pptx")
    (folder / "a.tex").write_text(r"in \emph{latex} $\alpha$")
    output = box.python("parse_pdf('a.pdf'); parse_docx('a.docx'); parse_pptx('a.pptx'); parse_latex('a.tex')").output
    assert output == "[Page 1]\nin a pdf\nin a docx\n | cell\n[Slide 1]\nin a pptx\nin latex α\n"  # noqa: RUF001
