"""Two small projects, each with one wrong line that causes many errors."""

PYTHON = {
    ".gitignore": "__pycache__\n.pytest_cache\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "shop.py": '''\
from dataclasses import dataclass, field

TAX_PERCENT = {"DE": 19, "FR": 20, "IT": 22, "PL": 23}


@dataclass
class Order:
    country: str
    lines: list[tuple[str, int, int]] = field(default_factory=list)

    def add(self, name, cents, count=1):
        if count < 1:
            raise ValueError("count must be positive")
        self.lines.append((name, cents, count))
        return self

    def net(self):
        return sum(cents * count for _, cents, count in self.lines)

    def tax(self):
        """In cents, with halves rounded up."""
        return self.net() * TAX_PERCENT[self.country] // 100

    def invoice(self):
        return {"country": self.country, "net": self.net(), "tax": self.tax(), "total": self.net() + self.tax()}
''',
    "tests/test_shop.py": """\
import pytest

from shop import Order


@pytest.mark.parametrize("count", range(1, 41))
@pytest.mark.parametrize("cents", [1, 99, 1250])
def test_net(cents, count):
    assert Order("DE").add("pen", cents, count).net() == cents * count


@pytest.mark.parametrize(
    ("country", "cents", "tax"),
    [("DE", 100, 19), ("DE", 199, 38), ("DE", 999, 190), ("FR", 999, 200), ("FR", 1250, 250), ("IT", 199, 44),
     ("IT", 999, 220), ("PL", 199, 46), ("PL", 1250, 288)],
)
def test_tax(country, cents, tax):
    order = Order(country).add("book", cents)
    assert order.tax() == tax


def test_invoice():
    order = Order("DE").add("book", 1999).add("pen", 149, 3)
    assert order.invoice() == {"country": "DE", "net": 2446, "tax": 465, "total": 2911}


def test_count_must_be_positive():
    with pytest.raises(ValueError):
        Order("DE").add("pen", 100, 0)
""",
}
PYTHON_FIX = (
    "shop.py",
    "        return self.net() * TAX_PERCENT[self.country] // 100",
    "        return (self.net() * TAX_PERCENT[self.country] + 50) // 100",
)

RUST = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n\n[workspace]\n',
    "src/lib.rs": """\
use std::collections::HashMap;

pub type Cents = f64;

pub struct Line {
    pub name: String,
    pub price: Cents,
    pub count: u64,
}

pub fn net(lines: &[Line]) -> Cents {
    lines.iter().map(|line| line.price * line.count).sum()
}

pub fn tax(lines: &[Line], percent: u64) -> Cents {
    (net(lines) * percent + 50) / 100
}

pub fn dearest(lines: &[Line]) -> Option<&Line> {
    lines.iter().max_by_key(|line| line.price)
}

pub fn names_by_price(lines: &[Line]) -> HashMap<Cents, &str> {
    lines.iter().map(|line| (line.price, line.name.as_str())).collect()
}

pub fn discounted(price: Cents, discount: u64) -> Cents {
    price.saturating_sub(discount)
}

pub fn shipping(lines: &[Line]) -> Cents {
    if net(lines) >= 5000 { 0 } else { 495 }
}
""",
}
RUST_FIX = ("src/lib.rs", "pub type Cents = f64;", "pub type Cents = u64;")
