import pytest

from jaxsum.data.table import number, read_rows
from jaxsum.errors import InputError


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b\r\n\r\n 1 , 2,,\r\n", [(1, ["a", "b"]), (3, ["1", "2"])]),
        ("a;b\r1,5;2,5\r;\r", [(1, ["a", "b"]), (2, ["1,5", "2,5"])]),
        ("x\t\t1,2,3\n", [(1, ["x", "", "1,2,3"])]),
        ("sep=|\na|b,c\n", [(2, ["a", "b,c"])]),
        ('"a;\nb",c\n"d;",e', [(1, ["a;\nb", "c"]), (3, ["d;", "e"])]),
        ("a,b\n1,x;y\n", [(1, ["a", "b"]), (2, ["1", "x;y"])]),
        ('1,"a\nb, c" \n2,d', [(1, ["1", "a\nb, c"]), (3, ["2", "d"])]),
        ("", []),
    ],
)
def test_rows(text, rows):
    assert read_rows(text) == rows


@pytest.mark.parametrize("cell", ["", "nan", "inf", "1e999", "1,234.5", "1_0", "one"])
def test_not_a_number(cell):
    with pytest.raises(InputError, match="number"):
        number(cell)
