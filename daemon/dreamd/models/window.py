"""Tells from a server's count of a prompt's tokens that it may have cut the prompt, as Ollama does in silence."""

from unicodedata import east_asian_width

from dreamd.text.clean import one_line

# Tokenizers seldom pack more characters into a token. The wide ones are Chinese, Japanese and Korean.
_MOST_NARROW, _MOST_WIDE = 6.5, 2.2
# Ollama cuts to its window or to half of it, give or take a few tokens: 4,095, 4,096 and 2,050 are usual.
_WINDOW_STEP, _AROUND_A_WINDOW = 1024, range(-1, 4)


def may_be_cut(prompt: str, tokens: int) -> bool:
    """Tokenizers differ twofold on other scripts than Latin, so the ratio alone would miss a cut to half."""
    if tokens > _WINDOW_STEP / 2 and any((tokens - off) % _WINDOW_STEP == 0 for off in _AROUND_A_WINDOW):
        return True
    text = one_line(prompt)
    wide = sum(east_asian_width(character) in "WF" for character in text)
    return tokens < wide / _MOST_WIDE + (len(text) - wide) / _MOST_NARROW
