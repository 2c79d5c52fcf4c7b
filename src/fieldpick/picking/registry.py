"""Strategies by name."""

from fieldpick.picking import Strategy, auto, chance, maskal

STRATEGIES = {
    "auto": Strategy(auto.pick, "candidates"),
    "random": Strategy(chance.pick, "nothing"),
    "maskal": Strategy(maskal.pick, "passes"),
}
