"""File-to-file prediction in Python: batch_peer.py READER MODEL INPUT OUTPUT.

"whole" is the usual pipeline, on polars' own threads. The others are the quickest that we could write: a process for
each core takes every other megabyte, and parses, runs and prints it while it is in the cache.
"""

import io
import mmap
import os
import sys
from collections.abc import Callable
from typing import Any

READER, MODEL, INPUT, OUTPUT = sys.argv[1:]
CORES = len(os.sched_getaffinity(0))
COLUMNS = 32
PIECE = 1 << 20
IS_CSV = INPUT.endswith(".csv")


def session(threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(MODEL, options)


def predict(model: Any, rows: Any) -> Any:
    import numpy as np

    return np.concatenate([model.run(None, {"x": rows[at : at + 512]})[0] for at in range(0, len(rows), 512)])


def with_polars(source: bytes | str) -> Any:
    import polars

    if IS_CSV or READER == "polars-as-csv":
        schema = {str(column): polars.Float32 for column in range(COLUMNS)}
        if isinstance(source, bytes) and not IS_CSV:
            source = source.translate(None, b'{"x:[ ]}')
        return polars.read_csv(source, has_header=False, schema=schema, quote_char=None).to_numpy(order="c")
    return polars.read_ndjson(source, schema={"x": polars.Array(polars.Float32, COLUMNS)})["x"].to_numpy()


def with_pyarrow(source: bytes) -> Any:
    import numpy as np
    import pyarrow
    from pyarrow import csv, json

    if IS_CSV:
        names = [str(column) for column in range(COLUMNS)]
        reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * PIECE)
        types = csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.float32()), null_values=[])
        table = csv.read_csv(pyarrow.BufferReader(source), reading, csv.ParseOptions(quote_char=False), types)
        return np.asarray(table.combine_chunks().to_batches()[0].to_tensor(row_major=True))
    parsing = json.ParseOptions(pyarrow.schema([("x", pyarrow.list_(pyarrow.float32()))]))
    table = json.read_json(io.BytesIO(source), json.ReadOptions(use_threads=False, block_size=2 * PIECE), parsing)
    return table["x"].combine_chunks().flatten().to_numpy().reshape(-1, COLUMNS)


def printed(answers: Any) -> bytes:
    import orjson

    return bytes(orjson.dumps(answers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b"],[", b"]\n[") + b"\n")


def in_pieces(read: Callable[[bytes], Any]) -> None:
    """A token passes round a ring of pipes, so that the pieces are written in order."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    ring = [os.pipe() for _ in range(CORES)]
    os.write(ring[0][1], b".")
    with open(INPUT, "rb") as source, open(OUTPUT, "wb", buffering=0) as out:
        rank = next((rank for rank in range(1, CORES) if os.fork() == 0), 0)
        model, text = session(1), mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ)
        cuts = [0, *(text.find(b"\n", at) + 1 for at in range(PIECE, len(text) - PIECE // 2, PIECE)), len(text)]
        for piece in range(rank, len(cuts) - 1, CORES):
            lines = printed(predict(model, read(text[cuts[piece] : cuts[piece + 1]])))
            os.read(ring[rank][0], 1)
            out.write(lines)
            os.write(ring[(rank + 1) % CORES][1], b".")
    for _ in range(CORES - 1 if rank == 0 else 0):
        os.wait()
    os._exit(0)


def whole() -> None:
    import polars

    polars.DataFrame({"y": predict(session(CORES), with_polars(INPUT))}).write_ndjson(OUTPUT)


whole() if READER == "whole" else in_pieces(with_pyarrow if READER == "pyarrow" else with_polars)
