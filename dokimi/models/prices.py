"""Public prices, read offline from genai-prices."""

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING

from dokimi.errors import InputError
from dokimi.records.chat import ModelSpec, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

FIRST_TIER = 30_000
"""No public price rises for a prompt with fewer tokens, so such calls skip the slow import of the list."""

_LISTED_AS = {"bedrock": "aws", "vertex": "google", "gateway": None}


def public_price(provider: str, model: str, prompt_tokens: int = 0) -> Price | None:
    from genai_prices.types import TieredPrices

    def dearest(key: str) -> float | None:
        rates = []
        for listing in _listings(provider, model):
            rate = getattr(listing, key)
            if isinstance(rate, TieredPrices):
                rate = next((t.price for t in reversed(rate.tiers) if prompt_tokens > t.start), rate.base)
            if rate is not None:
                rates.append(float(rate))
        return max(rates, default=None)

    fresh, output = dearest("input_mtok"), dearest("output_mtok")
    if fresh is None or output is None:
        free = provider == "openrouter" and model.endswith(":free")
        return Price(0, 0) if free else None
    return Price(fresh, output, dearest("cache_read_mtok"), dearest("cache_write_mtok"))


def require_price(spec: ModelSpec) -> None:
    if spec.price is None:
        raise InputError(
            "unknown_price",
            f"{spec.id} has no known price, so no cap could hold. Add this to the config, in USD a"
            f" million tokens: prices: {{{spec.provider}/{spec.name}: {{input: 1.0, output: 5.0}}}}",
            "prices",
        )


def price_at(spec: ModelSpec, prompt_tokens: int) -> Price:
    """The model's price for a prompt of this size. A price from the config has no tiers."""
    assert spec.price is not None
    if (
        prompt_tokens > FIRST_TIER
        and spec.price.output
        and spec.price == public_price(spec.provider, spec.name)
    ):
        return public_price(spec.provider, spec.name, prompt_tokens) or spec.price
    return spec.price


@cache
def _listings(provider: str, model: str) -> list["ModelPrice"]:
    """The model's prices through the next day, since some vary by the hour."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, found = get_snapshot().find_provider_model(model, None, _LISTED_AS.get(provider, provider), None)
    except LookupError:
        return []
    now = datetime.now(UTC)
    listings = (found.get_prices(now + timedelta(hours=hour)) for hour in range(24))
    return list({id(listing): listing for listing in listings}.values())
