from examples import learn_to_select


def test_the_network_learns_through_each_relaxation(tmp_path):
    curves = learn_to_select.main(["--steps", "100", "--figure", str(tmp_path / "plot.png")])
    assert len(curves) == 3 and all(curve[-1] > curve[0] + 0.1 for curve in curves.values())
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
