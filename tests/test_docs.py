"""The manual against the program: its examples, links and flags. CONTRIBUTING.md says how to write a page for this."""

import json
import re
import shutil
import tomllib

import graphs
import pytest
from manual import NOT_RUN, PAGES, Block, agrees, blocks, prose, read
from PIL import Image
from reader import Reader, link_files, machine, save_image_classifier
from serving import run, serve

from bench.processes import ROOT

BLOCKS = [block for page in PAGES for block in blocks(page)]
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
LINK = re.compile(r"\]\(([^)\s]+)\)")


def runs_here(block):
    return block.runs and not block.needs_other_client


@pytest.fixture(scope="module")
def shared(tmp_path_factory, minilm, smollm):
    with machine(tmp_path_factory.mktemp("manual"), minilm, smollm) as shared:
        yield shared


@pytest.fixture
def reader(shared, tmp_path):
    with Reader(shared, tmp_path) as reader:
        Image.new("RGB", (320, 240), "teal").save(reader.folder / "photo.jpg")
        (reader.folder / "notes.txt").write_text("Mara wrote these notes about her bees.\n")
        yield reader


@pytest.mark.parametrize("page", sorted({block.page for block in BLOCKS if runs_here(block)}))
def test_the_examples_run_and_print_what_the_page_shows(reader, page):
    for block in filter(runs_here, blocks(page)):
        reader.paste(block)


@pytest.mark.parametrize(
    ("text", "answer", "complaint"),
    [
        ("portent inspect absent | cat\necho on", None, "exits with 1"),
        ("curl localhost:8080/v1/models/absent", None, "exits with 22"),
        ("""curl localhost:8080/v1/projects/default/models/iris:predict -d '{"instances": [1]}'""", None, "prints"),
        ("curl localhost:8080/healthz", '{"status": "fine"}', "but prints"),
        ("make serve", None, "not found"),
        ("ls /models", None, "outside its folder"),
    ],
)
def test_a_wrong_example_is_caught(reader, text, answer, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.paste(Block("page.md", 1, "sh", text, answer))


@pytest.mark.parametrize(
    ("shown", "agreed"),
    [
        ('{"id": "0a1b2c3d4e", "p": [0.98, 0.00], "n": 12}', True),
        ('{"id": "...", ... "n": 12}', True),
        ('{"id": "...", "p": [0.96, ...], "n": 12}', False),
        ('{... "n": 13}', False),
        ('{... "m": ...}', False),
        ('{"id": "..."', False),
    ],
)
def test_an_answer_may_differ_only_in_ids_and_in_what_it_leaves_out(shown, agreed):
    assert agrees(shown, '{"id":"ffee0011aa","p":[0.98166,1.4e-08],"n":12}') == agreed


def test_each_reason_for_not_running_is_for_one_block():
    excused = {
        (page, words): sum(block.is_code and block.page == page and words in block.text for block in BLOCKS)
        for page, words in NOT_RUN
    }
    assert excused == dict.fromkeys(NOT_RUN, 1)


def test_no_command_is_in_a_kind_of_block_that_is_not_run():
    others = [block for block in BLOCKS if not block.is_code]
    assert [str(block) for block in others if block.language in ("bash", "console", "py", "shell")] == []
    assert [str(block) for block in others if re.search(r"^(\$|curl) ", block.text, re.MULTILINE)] == []


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.language == "json"], ids=str)
def test_json_that_stands_alone_is_an_object(block):
    assert isinstance(json.loads(block.text), dict)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.language == "toml"], ids=str)
def test_a_model_takes_up_each_portent_toml(shared, tmp_path, block):
    folder = tmp_path / "model"
    match tomllib.loads(block.text):
        case {"image": {"resize": size}}:
            save_image_classifier(folder)
            sign = str(size)
        case {"column": [{"name": sign, "input": name}]}:
            graphs.save_model(folder, f"(float[n, 1] {name}) => (float[n, 1] y) {{ y = Neg({name}) }}")
        case {"safety_model": name}:
            link_files(shared.smollm, folder)
            shutil.copytree(shared.classifier, folder / name)
            sign = "threat"
        case _:
            pytest.fail(f"add a model that {block} suits")
    (folder / "portent.toml").write_text(block.text)
    assert sign in run("inspect", folder, "--state", tmp_path)


def test_other_servers_folders_serve_as_the_page_on_moving_says(tmp_path):
    for version in ("triton/0", "triton/old", "triton/2", "nested/1/model.onnx", "tensorflow/1"):
        graphs.save_times(tmp_path / "served" / version, 2)
    for file in (
        "triton/config.pbtxt",
        "plan/1/model.plan",
        "tensorflow/1/saved_model.pb",
        "tensorflow/2/saved_model.pb",
    ):
        (tmp_path / "served" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "served" / file).write_text("Not read.")
    graphs.save(tmp_path / "elsewhere/3", "negate")
    (tmp_path / "served/linked").symlink_to(tmp_path / "elsewhere")
    with serve(tmp_path / "served") as client:
        found = {f"{one['name']}/{one['version']}": one["state"] for one in client.post("/v2/repository/index").json()}
    served = ["linked/3", "nested/1", "tensorflow/1", "triton/0", "triton/2", "triton/old"]
    assert found == dict.fromkeys(served, "READY")


def anchors(file):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_link_leads_somewhere(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        file = (ROOT / page).parent / path if path else ROOT / page
        return file.exists() and (not anchor or anchor in anchors(file))

    assert [link for link in LINK.findall(prose(page)) if "://" not in link and not resolves(link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {link.partition("#")[0] for link in LINK.findall(read("README.md"))} == {"README.md"}


def spans(page):
    return re.findall(r"`([^`]+)`", prose(page))


def commands(page):
    """Each line of the page's shell blocks, and each span of code in its text."""
    shell = "".join(block.text for block in blocks(page) if block.language in ("sh", ""))
    return [*shell.replace("\\\n", " ").splitlines(), *spans(page)]


def test_every_make_target_exists():
    named = {name for page in PAGES for text in commands(page) for name in re.findall(r"^make ([a-z][\w-]*)", text)}
    assert "serve" in named
    assert named - set(re.findall(r"^([\w-]+):", read("Makefile"), re.MULTILINE)) == set()


def test_the_files_and_names_in_the_recipes_exist():
    named = spans("CONTRIBUTING.md") + spans("docs/architecture.md")
    paths = [name for name in named if re.fullmatch(r"(bench|deploy|docs|include|src|tests)/[\w./-]*", name)]
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []

    files = [
        file for top in ("src", "tests") for file in (ROOT / top).rglob("*") if file.suffix in (".cc", ".h", ".py")
    ]
    words = set(re.findall(r"\w+", "".join(file.read_text() for file in files)))
    symbols = {name for name in named if re.fullmatch(r"(k?[A-Z]|test_)\w+", name)}
    assert symbols - words <= {"PascalCase", "kConstant"}


@pytest.fixture(scope="module")
def helps():
    """The flags that each command's help lists, with those of its own subcommands."""

    def explore(*command):
        text = run(*command, "--help")
        flags = {
            flag for line in re.findall(r"^ +(?:-\w, *)?(--\S+)", text, re.MULTILINE) for flag in FLAG.findall(line)
        }
        listed = re.search(r"^(?:sub)?commands:\n((?: .*\n)+)", text, re.MULTILINE | re.IGNORECASE)
        below = {
            name: explore(*command, name)[0] for name in re.findall(r"^  (\w+)", listed[1] if listed else "", re.M)
        }
        return flags.union(*below.values()), below

    everything, by_command = explore()
    assert {"serve", "keys", "batch"} < set(by_command)
    assert "--role" in by_command["keys"]
    return by_command | {None: everything}


def flags_given(page):
    """The (command, flag) pairs that a page says Portent has. The command is None for a flag that stands alone."""
    text = prose(page)
    if page == "docs/moving.md":  # The first column of its tables is the other server's.
        text = re.sub(r"^\|[^|]*", "", text, flags=re.MULTILINE).replace("`--model_base_path`", "")
    pairs = {(None, FLAG.match(span)[0]) for span in re.findall(r"`([^`]+)`", text) if FLAG.match(span)}
    if page == "docs/cluster.md":
        pairs -= {(None, flag) for flag in re.findall(r'add_argument\("(--\w+)"', read("deploy/ray_batch.py"))}
    for line in commands(page):
        for command, rest in re.findall(r"(?:^|[\s(]|bin/)portent(?: ([a-z]+))?( (?:\\\||[^|;)#])*)", line):
            pairs |= {(command or None, flag) for flag in FLAG.findall(rest)}
    return pairs


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_on_a_page_is_in_the_help(helps, page):
    assert {(command, flag) for command, flag in flags_given(page) if flag not in helps.get(command, ())} == set()


def test_every_flag_in_the_help_is_on_a_page(helps):
    assert helps[None] - {flag for page in PAGES for _, flag in flags_given(page)} == set()
