import numpy as np
import pytest

from dreamd.models.embedder import LocalEmbedder, local_embedder


def test_a_vector_does_not_depend_on_its_batch():
    texts = [
        "Use pnpm.",
        "We never deploy on a Friday. " * 40,
        "",
        "Use pnpm.",
        "Tabs, not spaces.",
    ] * 2
    alone = np.concatenate([local_embedder().embed([text]) for text in texts])
    assert np.allclose(local_embedder().embed(texts), alone, atol=1e-5)
    assert np.allclose(np.linalg.norm(alone, axis=1), 1)


@pytest.mark.parametrize(("quota", "threads"), [("50000", 1), ("150000", 2), ("max", 0)])
def test_the_embedder_keeps_to_a_containers_cpu_limit(tmp_path, monkeypatch, quota, threads):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr("dreamd.models.embedder._CPU_MAX", tmp_path / "cpu.max")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert LocalEmbedder()._session.get_session_options().intra_op_num_threads == threads
