"""Dreams over examples/ with a very small chat model on a real llama.cpp server, and prints all that was kept.

SmolLM2-135M obeys a JSON schema and gets most of the content wrong, so whatever is false in the output got past the
skeptic, whose second reading is by the same model.
Read it against the transcripts: exit status 0 only says that a dream finished.

Left alone, the model tends to list empty items until it is cut off, and the skeptic sees nothing. So a relay on
loopback adds to each request a ban on empty strings and penalties on repetition and long lists; --unsteered leaves
them out.

It needs packages that dreamd does not (gguf, safetensors; also huggingface-hub and numpy), and llama-server:

    python -m venv /tmp/bad-model-venv
    /tmp/bad-model-venv/bin/pip install gguf safetensors huggingface-hub numpy
    micromamba create -y -p /tmp/llama -c conda-forge 'llama.cpp=*=cpu*'
    /tmp/bad-model-venv/bin/python benchmarks/bad_model.py --llama-server /tmp/llama/bin/llama-server --work /tmp/bad

The converted model stays in the work folder. Each run adds a folder there, with a dreamd home, the server's log and
every prompt and reply.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parent.parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = MODEL.partition("/")[2]
CONTEXT_TOKENS = 8192
NOW = "2026-03-16T03:00"
DIARY_DAY = "2026-03-15"
MOST_DREAMS = 5
STARTUP_SECONDS = 120
CALL_SECONDS = 300
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def convert(target: Path) -> None:
    """llama.cpp's own converter is not packaged with the server, and needs torch."""
    config, vocabulary, tokenizer = (
        json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    weights = Path(hf_hub_download(MODEL, "model.safetensors"))
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]

    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_name(NAME)
    # conda-forge's build has no instructions for half precision, and answers four times slower in it.
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    ids = vocabulary["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in vocabulary["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in vocabulary["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in sorted(safetensors.deserialize(weights.read_bytes())):
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}; only BF16 can be converted")
        # numpy has no bfloat16, which is the upper half of a float32.
        values = (
            (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])
        )
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(name.split(".")[-2]):
            # transformers rotates the two halves of a head, llama.cpp its neighbouring pairs.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


@contextmanager
def serving(program: str, model: Path, log: Path) -> Iterator[str]:
    """Gives the server's address once it has loaded the model."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program, "--model", str(model), "--alias", NAME, "--host", "127.0.0.1", "--port", str(port)]
    # One thread: several spin while they wait for each other, which is far slower on a busy machine.
    command += ["--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--threads", "1"]
    # No half precision here either: see convert().
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
    try:
        address = f"http://127.0.0.1:{port}"
        deadline = time.monotonic() + STARTUP_SECONDS
        while not is_ready(address):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"llama-server did not start; see {log}")
            time.sleep(0.2)
        yield address
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def is_ready(address: str) -> bool:
    with suppress(OSError), DIRECT.open(f"{address}/health", timeout=2):
        return True
    return False


def steering() -> dict[str, Any]:
    """Sampling settings under which the model says something, and then stops."""
    ids = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_bytes())["model"]["vocab"]
    no_empty_strings = [[number, False] for token, number in ids.items() if '""' in token]
    short_lists = [[ids["},"], -2], [ids[","], -3]]
    return {"repeat_penalty": 1.1, "repeat_last_n": 128, "logit_bias": no_empty_strings + short_lists}


@contextmanager
def relaying(server: str, settings: dict[str, Any], log: Path) -> Iterator[str]:
    """Adds `settings` to each request, since llama-server ignores its own --logit-bias. Replies pass unchanged."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | settings
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{server}/v1/chat/completions", json.dumps(asked).encode(), headers)
            try:
                with DIRECT.open(request, timeout=CALL_SECONDS) as response:
                    status, body = response.status, response.read()
            except urllib.error.HTTPError as error:
                status, body = error.code, error.read()
            except OSError:
                status, body = 502, b"{}"
            with log.open("a") as calls:
                print(json.dumps({"messages": asked["messages"], "reply": json.loads(body)}), file=calls)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    log.touch()
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_port}"
        finally:
            relay.shutdown()


def write_config(home: Path, address: str) -> None:
    home.mkdir(mode=0o700)
    (home / "config.toml").write_text(f"""\
timezone = "UTC"

[chat]
base_url = "{address}/v1"
model = "{NAME}"
timeout_seconds = {CALL_SECONDS}
temperature = 0
reply_tokens = 400
""")


def dreamd(program: str, home: Path, *arguments: str, capture: bool = False) -> subprocess.CompletedProcess[str]:
    # These would override config.toml, and could point the dream at a real store or a paid model.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DREAMD_")}
    command = [program, "--home", str(home), "--now", NOW, *arguments]
    stdout = subprocess.PIPE if capture else None
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=stdout, text=True) as process:
        try:
            output, _ = process.communicate()
        finally:
            # subprocess.run would kill it, and its Postgres would stay behind.
            process.terminate()
    return subprocess.CompletedProcess(command, process.returncode, output)


def dream(program: str, home: Path) -> bool:
    """A session whose replies are unusable fails the dream, until it is set aside after three tries."""
    for number in range(1, MOST_DREAMS + 1):
        heading(f"Dream {number}")
        started = time.monotonic()
        status = dreamd(program, home, "dream", "examples").returncode
        print(f"Exit status {status} after {time.monotonic() - started:.0f} s", flush=True)
        if status == 0:
            return True
    return False


def report(program: str, home: Path) -> None:
    listed = dreamd(program, home, "list", "--all", "--json", capture=True)
    if listed.returncode:
        sys.exit(f"dreamd list ended with status {listed.returncode}")
    memories = json.loads(listed.stdout)
    heading(f"Memories: {len(memories)}")
    for memory in memories:
        print(f"[{memory['tier']}, {memory['status']}, {memory['kind']}] {memory['text']}")
        for source in memory["sources"]:
            print(f'    {source["session"]} {source["message"]}, {source["speaker"]}: "{source["quote"]}"')
    for path in sorted((home / "memory").rglob("DREAMS.md")):
        heading(str(path.relative_to(home)))
        print(path.read_text(encoding="utf-8"))
    heading(f"dreamd diary {DIARY_DAY}")
    dreamd(program, home, "diary", DIARY_DAY, "--scope", "me")


def heading(text: str) -> None:
    print(f"\n===== {text} =====", flush=True)


def executable(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"cannot find the program {name}")
    return str(Path(found).absolute())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--llama-server", type=executable, default="llama-server", metavar="PATH", help="default: on PATH"
    )
    parser.add_argument(
        "--dreamd",
        type=executable,
        default=shutil.which(ROOT / ".venv/bin/dreamd") or "dreamd",
        metavar="PATH",
        help="default: the clone's .venv, else on PATH",
    )
    parser.add_argument("--work", type=Path, required=True, metavar="DIR", help="for the converted model and the runs")
    parser.add_argument("--unsteered", action="store_true", help="leave the sampling settings as dreamd sends them")
    options = parser.parse_args()
    # Without a handler, SIGTERM would leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    model = work / f"{NAME}-f32.gguf"
    if not model.exists():
        convert(model)
    run = Path(tempfile.mkdtemp(prefix="run-", dir=work))
    home = run / "home"
    print(f"Home: {home}", flush=True)
    calls = run / "calls.jsonl"
    with (
        serving(options.llama_server, model, run / "llama-server.log") as server,
        relaying(server, {} if options.unsteered else steering(), calls) as address,
    ):
        write_config(home, address)
        finished = dream(options.dreamd, home)
    report(options.dreamd, home)
    heading(f"Calls: {len(calls.read_text().splitlines())}, in {calls}")
    if not finished:
        sys.exit(f"None of {MOST_DREAMS} dreams finished")


if __name__ == "__main__":
    main()
