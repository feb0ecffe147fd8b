from typing import TYPE_CHECKING

from pydantic import SecretStr

if TYPE_CHECKING:
    from openai import OpenAI


def openai_client(base_url: str | None, key: SecretStr | None, timeout: float, retries: int = 2) -> "OpenAI":
    """Left to itself, the client sends OPENAI_API_KEY and the account's ids to any server."""
    from openai import OpenAI, omit

    return OpenAI(
        base_url=base_url,
        api_key=(key and key.get_secret_value()) or "none",
        default_headers={"OpenAI-Organization": omit, "OpenAI-Project": omit},  # type: ignore[dict-item]
        timeout=timeout,
        max_retries=retries,
    )
