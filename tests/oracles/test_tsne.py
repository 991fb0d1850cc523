"""The t-SNE example keeps neighbours as well as scikit-learn does. -s shows both times."""

import gzip
import time

import numpy as np
from sklearn.manifold import TSNE, trustworthiness


def test_trustworthiness(run, tmp_path):
    with gzip.open("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784)[:2500] / 255
    np.savetxt(tmp_path / "images.txt", images)
    start = time.perf_counter()
    run("examples/tsne", f"--data={tmp_path}/images.txt", f"--output={tmp_path}/points.npy")
    middle = time.perf_counter()
    theirs = TSNE(init="random", random_state=0, n_jobs=-1).fit_transform(images)
    end = time.perf_counter()
    scores = [
        trustworthiness(images, points) for points in (np.load(tmp_path / "points.npy"), theirs)
    ]
    print(f"lazygrad {scores[0]:.4f} in {middle - start:.1f} s")
    print(f"scikit-learn {scores[1]:.4f} in {end - middle:.1f} s")
    assert abs(scores[0] - scores[1]) < 0.01
