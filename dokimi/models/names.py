"""From what a user types to a resolved model."""

from collections.abc import Mapping

from dokimi.errors import InputError
from dokimi.models.prices import public_price
from dokimi.models.providers import provider
from dokimi.records.chat import ModelSpec, Price
from dokimi.records.config import PriceEntry

ALIASES = {"sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6", "haiku": "claude-haiku-5-5"}
LOCAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_ALIAS_PREFIXES = {"anthropic": "", "vertex": "", "bedrock": "global.anthropic."}


def parse(name: str) -> tuple[str, str, str | None]:
    """The provider, the model and the effort."""
    typed, effort = _split_effort(name.strip())
    owner, _, model = _expand(typed).partition("/")
    if not model:
        raise InputError(
            "unknown_model",
            f"{name!r} is not a model. Write PROVIDER/MODEL, or one of: {', '.join(ALIASES)}, local.",
            "--model",
        )
    provider(owner)
    return owner, model, effort


def resolve(name: str, prices: Mapping[str, PriceEntry]) -> ModelSpec:
    owner, model, effort = parse(name)
    full, free = f"{owner}/{model}", not provider(owner).credentials
    model_id = f"{full}@{effort}" if effort else full
    entries = {_expand(key): entry for key, entry in prices.items()}
    price: Price | None
    if entry := entries.get(model_id) or entries.get(full):
        price = Price(entry.input, entry.output, entry.cache_read, entry.cache_write)
    else:
        price = Price(0, 0) if free else public_price(owner, model)
    return ModelSpec(model_id, owner, model, effort, price)


def default_model(available: list[str]) -> str:
    if not available:
        return "sonnet"
    if default := provider(available[0]).default:
        return default
    raise InputError(
        "no_model",
        f"{available[0]} has no default model. Pass --model {available[0]}/NAME, or set plan.models.",
        "--model",
    )


def _split_effort(name: str) -> tuple[str, str | None]:
    """Other text after `@` is part of the name, as in Vertex's `claude-sonnet-4-5@20250929`."""
    model, at, effort = name.rpartition("@")
    if at and effort in EFFORTS:
        return model, effort
    if at and effort.isalpha() and not name.startswith(("gateway/", "vertex/", "local/")):
        raise InputError(
            "unknown_effort", f"In {name!r}, the effort must be one of: {', '.join(EFFORTS)}.", "--model"
        )
    return name, None


def _expand(name: str) -> str:
    if name == "local":
        return f"local/{LOCAL_MODEL}"
    owner, _, model = (f"anthropic/{name}" if name in ALIASES else name).partition("/")
    if owner in _ALIAS_PREFIXES and model in ALIASES:
        return f"{owner}/{_ALIAS_PREFIXES[owner]}{ALIASES[model]}"
    return name
