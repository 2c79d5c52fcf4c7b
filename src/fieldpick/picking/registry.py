"""Strategies by name."""

from functools import partial

from fieldpick.picking import Strategy, auto, chance, coverage, maskal, ranked, seeing, spaced

STRATEGIES = {
    "auto": Strategy(auto.pick, "candidates"),
    "random": Strategy(chance.pick, "nothing"),
    "spaced": Strategy(spaced.pick, "order"),
    "coverage": Strategy(coverage.pick, "embeddings"),
    "entropy": Strategy(partial(ranked.highest, of="entropy"), "entropy"),
    "maskal": Strategy(maskal.pick, "certainty", tasks=("instance", "boxes")),
    "bald": Strategy(partial(ranked.highest, of="BALD score"), "information"),
    "powerbald": Strategy(ranked.drawn_by_power, "information"),
}
SIMULATED = STRATEGIES | {
    "oracle": Strategy(seeing.balanced, "truth"),
    "stratified": Strategy(seeing.stratified, "truth"),
}
