"""Fill Numba's cache on two cores, so that test workers do not each compile the same kernels."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from stream_gd import WindowRegressor
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner, warm_up, warm_up_all_but_the_fit


def estimator(correction):
    model = WindowRegressor(correction=correction)
    for x in range(20):
        model.learn_one({"x": x}, x)


def the_fit():
    warm_up(ModelSettings(target="y", features=("x",), id="id", correction=False))
    estimator(correction=True)


def the_rest():
    warm_up_all_but_the_fit()
    before = ModelSettings(target="y", features=("x",), window=100, outliers="keep")
    Learner(before).reconfigured(before.model_copy(update={"window": 50, "outliers": "hold"}))
    estimator(correction=False)
    warm_up()
    Learner(ModelSettings(target="y", time="t")).process(Events(np.empty((0, 0)), np.empty(0)))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for job in [pool.submit(the_fit), pool.submit(the_rest)]:
            job.result()
