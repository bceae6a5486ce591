import asyncio
import base64
import zipfile

import docx
import pptx
import pytest
from matplotlib.figure import Figure

from codeact import Sandbox
from tests.support.cancelling import cancel_when

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def time_out(box, folder, code):
    """Return the result of an endless cell that timed out after it had made `began`.

    A busy machine may spend the whole timeout before the cell gets that far. The cell then runs again, for longer.
    """
    for timeout in (0.1, 0.5, 2, 10, 60):
        result = box.python(code, timeout=timeout)
        if (folder / "began").exists():
            assert result.state == "interrupted"
            return result
    pytest.fail(f"The cell never began: {result.text}")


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


def test_an_edited_module_is_imported_anew(box, folder):
    (folder / "edited.py").write_text("value = 0")
    for number in range(1, 4):  # Each has the same size, and they come within a second.
        (folder / "edited.py").write_text(f"value = {number}")
        assert box.python("from edited import value; value").output == f"{number}\n"
    same_cell = (
        "import edited\nwith open('edited.py', 'w') as file: file.write('value = 4')\nimport edited\nedited.value"
    )
    assert box.python(same_cell).output == "4\n"
    (folder / "edited.py").write_text("value = (")
    assert "SyntaxError" in box.python("import edited").output
    (folder / "edited.py").unlink()
    assert "ModuleNotFoundError" in box.python("import edited").output


def test_importers_of_an_edited_module_are_new_and_others_keep_their_state(box, folder):
    box.bash("mkdir shop loose; echo 'from .prices import RATE' >shop/__init__.py; echo 'RATE = 1' >shop/prices.py")
    box.bash("echo 'from shop import RATE' >loose/till.py; echo 'seen = []' >bystander.py")
    box.python("from loose import till; import bystander; bystander.seen.append(1)")
    box.editor("str_replace", "shop/prices.py", old_str="1", new_str="2")
    box.bash("touch bystander.py")
    assert box.python("from loose import till; import bystander; till.RATE, bystander.seen").output == "(2, [1])\n"


def test_folder_without_init_file_is_imported_anew_with_its_package(box):
    box.bash("mkdir -p outer/inner; touch outer/__init__.py; echo 'value = 1' >outer/inner/leaf.py")
    box.python("import outer.inner.leaf")
    box.bash("echo 'value = 2' >outer/inner/leaf.py")
    assert box.python("import outer.inner.leaf; outer.inner.leaf.value").output == "2\n"


def test_old_code_is_named_and_reloading_by_hand_works(box, folder):
    (folder / "by_hand.py").write_text("def version(): return 1")
    box.python("import by_hand, importlib, sys; from by_hand import version")
    (folder / "by_hand.py").write_text("def version(): return 2")
    assert box.python("1 + 1").output == "2\n"
    assert "edited: by_hand, version. Import it again" in box.python("by_hand.version(), version()").output
    assert box.python("importlib.reload(by_hand); from by_hand import version; version()").output == "2\n"
    (folder / "by_hand.py").write_text("def version(): return 3")
    assert box.python("del sys.modules['by_hand']; from by_hand import version; version()").output == "3\n"


def test_package_with_compiled_parts_is_said_to_be_old(box, folder):
    box.bash("mkdir native; echo 'from . import speedups; value = 1' >native/__init__.py")
    box.python("import os, shutil, tornado.speedups as c; shutil.copy(c.__file__, 'native'); import native")
    box.bash("echo 'value = 2' >>native/__init__.py")
    assert box.python("import native; native.value").output.startswith("1\n[native has compiled parts")
    box.python("os._exit(0)")
    assert box.python("import native; native.value").output == "2\n"


def test_follows_the_nearest_venv(box, folder):
    box.bash("mkdir -p project/src base; python -m venv --without-pip project/.venv; cd project/src")
    base = box.bash("realpath ../../base").output.strip()
    [packages] = folder.glob("project/.venv/lib/*/site-packages")
    (packages / "base.pth").write_text(f"import site; site.addsitedir({base!r})")
    (packages / "in_both.py").write_text("place = 'venv'")
    for name in ("in_both", "only_base", "not_yet_imported"):
        (folder / "base" / f"{name}.py").write_text("place = 'base'")
    assert box.python("import in_both, only_base; in_both.place, only_base.place").output == "('venv', 'base')\n"
    box.bash("cd ../..")
    assert "ModuleNotFoundError" in box.python("import not_yet_imported").output


def test_venv_of_another_python_is_named_once(box):
    box.bash("mkdir -p .venv/lib/python3.4/site-packages; touch .venv/pyvenv.cfg")
    assert "is for python3.4" in box.python("1").output
    assert box.python("1").output == "1\n"


def test_input_fails_and_says_why(box):
    result = box.python("input('name? ')")
    assert result.is_error
    assert "nobody can type" in result.text


def test_exit_keeps_the_variables(box):
    box.python("x = 1; exit()")
    assert box.python("x").output == "1\n"


def test_dead_kernel_is_restarted(box):
    result = box.python("x = 1; print('last words'); import os; os._exit(9)")
    assert (result.output, result.state) == ("last words\n", "lost")
    assert "status 9" in result.text
    assert "variables and imports are gone" in result.text
    assert box.python("'x' in dir()").output == "False\n"


def test_kernel_killed_between_cells(box):
    pid = int(box.python("import os; os.getpid()").output)
    assert box.bash(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.02; done").exit_code == 0
    result = box.python("1 + 1")
    assert result.output == "2\n"
    assert "variables are gone" in result.text


def test_timeout_keeps_output_and_variables(box, folder):
    code = "import os\nx = 5\nprint('1\\n' * 20_000, end='')\nos.mkdir('began')\nwhile True: print(1)"
    result = time_out(box, folder, code)
    assert result.output.startswith("1\n1\n")
    assert len(result.output) <= 30_000
    assert "Variables are kept" in result.text
    assert box.python("x").output == "5\n"


def test_timeout_interrupts_an_await(box, folder):
    code = "import asyncio, os; asyncio.get_running_loop().call_soon(os.mkdir, 'began'); await asyncio.sleep(900)"
    assert "Variables are kept" in time_out(box, folder, code).text


def test_call_that_ignores_interrupts_costs_the_kernel(box, folder):
    # One call into C both makes the folder and spins, so no interrupt can land between the two.
    spin = "any(itertools.chain(map(os.mkdir, ['began']), itertools.repeat(0)))"
    result = time_out(box, folder, f"print('before'); import itertools, os; {spin}")
    assert result.output == "before\n"
    assert "kernel was killed" in result.text
    assert box.python("1 + 1").output == "2\n"


def test_cancelling_stops_the_cell(box, folder):
    code = "import os, time; x = 3; os.mkdir('began'); time.sleep(900)"
    cancel_when((folder / "began").exists, box.acall("execute_ipython_cell", code=code))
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


def test_helpers_find_decomposed_names_and_name_encodings(box, folder):
    (folder / "re\u0301sume\u0301s").mkdir()
    (folder / "re\u0301sume\u0301s" / "zoe\u0308.tex").write_bytes("Привет".encode("koi8_r") + b" 1")
    opened = box.python("open_file('résumés/zoë.tex', encoding='koi8_r'); goto_line(1)").output
    assert opened.count("Привет 1\n[Encoding: koi8-r]") == 2
    assert "Привет 1 [read as koi8-r]" in box.python("search_file('1', 'résumés/zoë.tex')").output
    assert "zoe\u0308.tex:1:" in box.python("search_dir('1', 'résumés')").output
    assert box.python("find_file('zoë*')").output.endswith("zoe\u0308.tex\n")
    assert box.python("parse_latex('résumés/zoë.tex', 'koi8_r')").output.startswith("Привет 1")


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
