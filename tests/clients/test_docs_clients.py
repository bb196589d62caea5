"""The pages of the manual whose examples use a client that only this environment has."""

import pytest
from manual import PAGES, blocks
from reader import Reader, machine


@pytest.fixture(scope="module")
def shared(tmp_path_factory, minilm, smollm):
    with machine(tmp_path_factory.mktemp("manual"), minilm, smollm) as shared:
        yield shared


@pytest.mark.parametrize("page", [page for page in PAGES if any(block.needs_other_client for block in blocks(page))])
def test_the_examples_run_and_print_what_the_page_shows(shared, tmp_path, page):
    with Reader(shared, tmp_path) as reader:
        for block in blocks(page):
            if block.runs:
                reader.paste(block)
