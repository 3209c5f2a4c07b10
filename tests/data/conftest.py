import h5py
import numpy as np
import pytest

from jaxsum.cli.app import main


@pytest.fixture
def jaxsum(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its status and two outputs."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def write_h5(tmp_path):
    def write(name, videos, **attributes):
        with h5py.File(tmp_path / name, "w") as file:
            file.attrs.update(attributes)
            for key, arrays in videos.items():
                file.create_group(key).update(arrays)
        return tmp_path / name

    return write


@pytest.fixture
def ratings():
    """Four annotators' scores for each frame of three videos, two of them equally long."""
    rng = np.random.default_rng(0)
    lengths = {"zB_x": 600, "-Aa1": 450, "Mm-2": 600}
    return {
        name: rng.integers(1, 6, (4, frames // 30)).repeat(30, axis=1)
        for name, frames in lengths.items()
    }


@pytest.fixture
def write_tvsum_mat(ratings):
    """Write `ratings` as a MATLAB 7.3 struct, whose fields are columns of references."""

    def write(path):
        with h5py.File(path, "w") as file:
            names = [np.array([[ord(letter)] for letter in name], np.uint16) for name in ratings]
            for field, values in (("video", names), ("user_anno", ratings.values())):
                cells = [
                    [file.create_dataset(f"#refs#/{field}{n}", data=value).ref]
                    for n, value in enumerate(values)
                ]
                file.create_dataset(f"tvsum50/{field}", data=cells, dtype=h5py.ref_dtype)
        return path

    return write
