"""Every number that tunes the informed sampler and its estimates."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """`python -m benchmarks.tuning` turns each optional piece off, and measures what it is worth."""

    # Hot variants are always at hand. Their products cost the square of their number.
    hot_importance: float = 0.01  # the rough PIP from which a variant is hot
    fewest_hot: int = 128  # of all blocks together
    hot_values: int = 1 << 24  # in their columns, which bounds the memory...
    hot_capacity: tuple[int, int] = (384, 2048)  # ...within these numbers of variants
    lead_share: float = 1 / 24  # of the terms are tried in pairs with their neighbours, which can mask them
    linked_reach: int = 24  # variants on each side of a likely one are hot if they are linked to it
    prior_draws: int = 24  # find the variants that some plausible α would favour

    # The others join a random pool for one round.
    least_pool: int = 48  # of all blocks together
    pool_for_each: float = 16.0  # cold member of a typical model; fewer would hold members in for long
    pool_shares: tuple[float, float, float] = (0.85, 0.12, 0.03)  # by importance, by prior, and evenly
    round_in_pools: float = 4.0  # a round costs this many times the loading of its pool...
    round_lengths: tuple[int, int] = (16, 80)  # ...within these numbers of iterations
    most_dearness: float = 5.0  # see `focus.dearness`

    # A walk on the expansion, between two exact fits.
    steps_for_each: tuple[float, float] = (8.0, 20.0)  # member, as the exact fit is cheap or dear
    short_share: float = 0.1  # of walks are short, to leave models that the expansion underrates
    exchange_share: float = 0.05  # are followed by a move that does without the expansion
    scale_steps: float = 2.0  # in a walk
    pair_steps: float = 6.0  # the same, times the size, since they cost more there; each redraws two...
    pair_window: int = 48  # ...among this many consecutive hot terms
    stiffens: bool = True  # whether the expansion is corrected for weights that fall as models grow
    calibrating_fits: int = 200  # measure its error for single terms of large effect

    # Updates of the prior's coefficients, for each iteration.
    sweep_effort: float = 0.35  # their cost, as a share of the walks' and the fits'...
    sweeps: tuple[float, float] = (0.25, 4.0)  # ...within these numbers

    # The warm-up alternates searches with surveys of all variants.
    most_surveys: int = 7
    search_length: int = 48  # iterations

    # Estimates.
    surveyed_draws: int = 16  # give every variant its Bayes factor
    weighed_draws: int = 384  # give hot variants their conditional odds
    counted_between: tuple[float, float] = (0.25, 0.95)  # PIPs for which visits are the best estimate
    tilted_share: float = 0.06  # of the chains' iterations go to the odds of the variants above that...
    tilted_effort: float = 2e8  # ...or so many nanoseconds' worth, if that is more...
    tilted_lengths: tuple[int, int] = (96, 4000)  # ...within these numbers for each
    tilted_steps: tuple[float, float] = (4.0, 10.0)  # as `steps_for_each`; they need not refresh the rest

    def in_blocks(self) -> Settings:
        """With many blocks, a slow one is given more steps, and the coefficients are well informed."""
        return replace(
            self,
            hot_importance=0.4 * self.hot_importance,
            pair_steps=self.pair_steps / 3,
            sweep_effort=self.sweep_effort / 2,
        )
