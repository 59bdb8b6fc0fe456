"""Chronos-2 on one thread. Replaces each `.npz` file of contexts by a `.npy` file of quantiles."""

import sys
import time
from pathlib import Path

import numpy as np

MODEL = "amazon/chronos-2"
BATCH = 10


def main(questions: list[Path]) -> None:
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    pipeline = Chronos2Pipeline.from_pretrained(MODEL)
    for path in questions:
        asked = dict(np.load(path))
        # A short history comes padded with NaN, which would cost as much as labels do.
        contexts = [row[np.isfinite(row).argmax() :] for row in asked["contexts"].astype("f4")]
        start = time.process_time()
        quantiles, _ = pipeline.predict_quantiles(
            contexts,
            prediction_length=int(asked["steps"]),
            quantile_levels=asked["levels"].tolist(),
            batch_size=BATCH,
        )
        seconds = (time.process_time() - start) / len(contexts)
        np.save(path.with_suffix(".npy"), np.stack([each[0].numpy() for each in quantiles]))
        path.unlink()
        print(f"Chronos-2 took {seconds:.3f} s for each path", file=sys.stderr)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
