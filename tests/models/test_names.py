import subprocess
import sys
from pathlib import Path

import pytest

from dokimi.errors import InputError
from dokimi.models.names import default_model, resolve
from dokimi.models.prices import FIRST_TIER
from dokimi.models.providers import GITHUB_IDENTITY, PROVIDERS, available, require, secrets
from dokimi.records.chat import Price
from dokimi.records.config import PriceEntry

ROOT = Path(__file__).parents[2]
GITHUB = dict.fromkeys(GITHUB_IDENTITY, "x")


@pytest.mark.parametrize(
    ("name", "resolved", "effort"),
    [
        ("sonnet", "anthropic/claude-sonnet-5-6", None),
        ("opus@high", "anthropic/claude-opus-5-6@high", "high"),
        ("bedrock/haiku", "bedrock/global.anthropic.claude-haiku-5-5", None),
        ("vertex/sonnet@low", "vertex/claude-sonnet-5-6@low", "low"),
        ("vertex/claude-sonnet-4-5@20250929", "vertex/claude-sonnet-4-5@20250929", None),
        ("local", "local/HuggingFaceTB/SmolLM2-135M-Instruct", None),
        ("local//models/mine", "local//models/mine", None),
        ("ollama/qwen3:8b", "ollama/qwen3:8b", None),
    ],
)
def test_names_resolve_once_and_for_all(name, resolved, effort):
    spec = resolve(name, {})
    assert (spec.id, spec.effort) == (resolved, effort)
    assert spec.price and resolve(spec.id, {}) == spec


@pytest.mark.parametrize("name", ["", "gpt-5", "antropic/x", "openai/", "sonnet@hihg"])
def test_a_bad_name_is_an_input_error(name):
    with pytest.raises(InputError) as caught:
        resolve(name, {})
    assert caught.value.field == "--model"


def test_prices():
    assert resolve("sonnet", {}).price == Price(2, 10, 0.1, 2.5)
    assert resolve("sonnet@low", {"sonnet": PriceEntry(1, 3)}).price == Price(1, 3)
    assert resolve("gateway/ours", {}).price is None


def test_no_public_tier_starts_below_the_shortcut():
    from genai_prices.data import providers

    listings = [
        getattr(listing, "prices", listing) if isinstance(model.prices, list) else listing
        for provider in providers
        for model in provider.models
        for listing in (model.prices if isinstance(model.prices, list) else [model.prices])
    ]
    rates = [rate for listing in listings for rate in vars(listing).values()]
    assert min(tier.start for rate in rates for tier in getattr(rate, "tiers", [])) >= FIRST_TIER


def test_default_models():
    assert default_model([]) == "sonnet"
    assert all(resolve(default_model([name]), {}).price for name, entry in PROVIDERS.items() if entry.default)
    with pytest.raises(InputError, match="--model gateway/NAME"):
        default_model(["gateway"])


def test_available():
    env = {"AWS_PROFILE": "a", "OPENAI_API_KEY": "b", "ANTHROPIC_API_KEY": " ", "OLLAMA_HOST": "c", **GITHUB}
    assert available(env) == ["openai", "bedrock"]
    assert available({**env, "DOKIMI_PROVIDERS": "azure, gateway"}) == ["azure", "gateway"]
    assert available({**env, "DOKIMI_PROVIDERS": ""}) == []


def test_require_names_what_it_looked_for():
    require(["local", "ollama"], {})
    require([], {"OPENAI_API_KEY": "b"})
    with pytest.raises(InputError, match=r"anthropic \(ANTHROPIC_API_KEY.*bedrock.*--model local") as caught:
        require([], {"ANTHROPIC_API_KEY": ""})
    assert caught.value.code == "no_credentials"
    with pytest.raises(InputError, match=r"for anthropic .*credentials for openai"):
        require(["anthropic", "openai"], {"OPENAI_API_KEY": "b"})


def test_a_session_gets_only_its_providers_variables():
    env = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "b", "GITHUB_TOKEN": "c", "HF_HOME": "d", **GITHUB}
    assert secrets(["anthropic", "local"], env) == {"ANTHROPIC_API_KEY": "a", "HF_HOME": "d"}
    assert secrets(["bedrock"], {**env, "AWS_ROLE_ARN": "e"}) == {"AWS_ROLE_ARN": "e", **GITHUB}


def test_providers_import_with_nothing_installed():
    subprocess.run([sys.executable, "-S", "-c", "import dokimi.models.providers"], cwd=ROOT, check=True)


def test_a_priced_model_imports_no_sdk_and_no_price_list():
    code = """
import sys
from dokimi.models import client, names
client.Models(1, None).caller(names.resolve("sonnet", {"sonnet": names.PriceEntry(1, 2)}), 1)
assert not {"genai_prices", "anthropic", "openai", "httpx2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
