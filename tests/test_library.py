"""The public C++ API, and the two programs that are written against it."""

import os
import pty
import signal
import subprocess

import pytest
from serving import run

from bench.onnx_models import sentiment
from bench.processes import BIN, PORTENT


def test_the_api_on_a_real_model(smollm, zoo_folder, tmp_path):
    variables = {
        "NEGATING_MODEL": str(zoo_folder / "negate.onnx"),
        "CHAT_MODEL": str(smollm),
        "SAFETY_MODEL": str(sentiment()),
        "XDG_DATA_HOME": str(tmp_path),
        "GGML_DISABLE_VULKAN": "1",
    }
    result = subprocess.run(
        [BIN / "public_api_test"], env=os.environ | variables, capture_output=True, text=True, timeout=1200
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_example_answers_from_a_document(smollm, tmp_path):
    (tmp_path / "note.txt").write_text("The parcel goes to Lisbon on Tuesday.")
    command = [BIN / "ask", smollm, tmp_path / "note.txt", "Which city does the parcel go to?"]
    assert "Lisbon" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_chat_remembers_the_conversation_until_it_is_cleared(smollm, start):
    first, second = ({"role": "user", "content": text} for text in ("My name is Ada.", "What is my name?"))
    answers = [start().answer(messages=[first])]
    answers += [start().answer(messages=[first, {"role": "assistant", "content": answers[0]}, second])]
    answers += [start().answer(messages=[second])]
    typed = "My name is Ada.\r\n\nWhat is my name?\n/clear\nWhat is my name?\n"
    assert run("chat", smollm, "--max-tokens=12", input=typed.encode()) == "\n".join(answers) + "\n"


@pytest.mark.parametrize("on_terminal", [True, False])
def test_ctrl_c_stops_the_answer_on_a_terminal_and_the_chat_in_a_pipe(smollm, on_terminal):
    typed, read = pty.openpty() if on_terminal else os.pipe()[::-1]
    pipes = {"stdin": read, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PORTENT, "chat", smollm, "--max-tokens=400"], bufsize=0, **pipes) as chat:
        os.write(typed, b"Write a very long story about a dragon.\n")
        chat.stdout.read(1)
        chat.send_signal(signal.SIGINT)
        assert (b"> [stopped]\n" in iter(chat.stderr.readline, b"")) == on_terminal
        os.write(typed, b"/clear\nWhat is the capital of France?\n\x04")
        output, _ = chat.communicate(timeout=600)
    os.close(typed)
    os.close(read)
    assert (chat.returncode, b"Paris" in output) == ((0, True) if on_terminal else (-signal.SIGINT, False))
