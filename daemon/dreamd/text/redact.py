"""Replaces secrets and private text before a message is stored, embedded or shown."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ahocorasick_rs import AhoCorasick, Implementation

from dreamd.text import passwords
from dreamd.text.clean import clean, one_line
from dreamd.text.passwords import ALL_NAMES, FILLERS, LOGINS, NAMES

REDACTED = "[secret]"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]{0,60}-----|\Z)", re.S
)
_VENDOR_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        sk-(?=[\w-]{0,200}[0-9A-Z])[\w.-]{19,}[\w-]
      | (?:[sr]k_(?:live|test)|whsec)_\w{10,}
      | (?:gh[pousr]|github_pat|hf|npm|gsk|dop_v1|shpat|lin_api|sbp|ntn)_(?=\w{0,200}[0-9A-Z])\w{20,}
      | (?:glpat|pypi|xai|pplx|tskey|GOCSPX)-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}
      | (?:xox[abeprs]|xapp)-[\w-]{10,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | AIza[\w-]{30,}
      | (?:ya29|hvs)\.[\w-]{20,}
      | SG\.[\w-]{16,}\.[\w-]{16,}
      | dreamd_[0-9a-f]{64}
      | AGE-SECRET-KEY-\w{20,}
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
      | \d{8,10}:AA[\w-]{30,}
    )(?:\.[\w-]{6,})*""",
    re.X | re.A,
)
_VENDOR_STARTS = (
    "sk-|sk_|rk_|whsec_|ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|hf_|npm_|gsk_|dop_v1_|shpat_|lin_api_|sbp_|ntn_|glpat-|"
    "pypi-|xai-|pplx-|tskey-|gocspx-|xox|xapp-|akia|asia|aiza|ya29.|hvs.|sg.|dreamd_|age-secret-key-|eyj|"
    "########:aa|#########:aa|##########:aa"
)

_VALUE = r"""(?P<secret>"[^"\n]{1,500}"|'[^'\n]{1,500}'|`[^`\n]{1,500}`|[^\s"'`。，]{1,5000})"""
_PASSWORD = f"пароль|{NAMES}"
# Three letters are enough to find the Cyrillic name, whose later ones have rare forms that `lower` leaves alone.
_PASSWORD_STARTS = NAMES.replace("парол", "пар")
_KEY = r"secret|token|credentials?|(?:api|access|secret|private|licen[cs]e|signing|encryption|account)[ _-]?key"
_KEY_STARTS = "secret|token|credential|api|access|private|licen|signing|encryption|account"

_CHANGED = r"(?: is| was| has been)?(?: now)? (?:changed|set|reset) to"

# Here the place alone makes a value secret. Each pattern is under its starts.
_BY_POSITION = {
    "://": r"://[^\s:/@]{0,200}:(?P<secret>(?!\d+/)[^\s]{1,500})(?=@[\w\[])",
    "authorization": r"\bauthorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:basic|bearer|token) (?P<secret>[\w.~+/=-]{6,})",
    "hooks.slack|discord": r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)",
    "curl": r"\bcurl\b[^\n]{0,300}? (?:-u|--user) ?[\"']?[^\s:]{1,100}:(?P<secret>[^\s\"']+)",
    "mysql|sshpass": r"\b(?:mysql\w{0,5}\b[^\n]{0,200}? (?-i:-p)|sshpass -p ?)" + _VALUE,
    "pin": (
        r"\bpin(?:[ -]?code| number)?(?: (?:for|of|on|to|für|de)(?: \S{1,30}){1,4}?)?"
        rf"(?: (?:is|was|ist|est?){FILLERS}|{_CHANGED}|[*_]{{0,2}} ?[:=|])[\s*_`]{{0,9}}(?P<secret>\d{{4,8}})\b"
    ),
}
_LINK = (
    r"(?:(?: (?:for|of|on|to|at|in)(?: \S{1,60}){1,5}?)?(?:'s| is| was| ist| es| est|:)"
    rf"{FILLERS}:?[ \t]{{1,9}})"
)
# The name may be in bold, and the value alone on the next line.
_ASSIGNMENT = (
    r"[\"'*_`]{0,3}[ \t]{0,9}(?:=>|:=|[:=：是为は])(?:(?:\*\*|__)(?=\s))?[ \t]{0,9}"
    r"(?:\n\n?(?=\S{0,200}[^\s:][ \t]*(?:\n|\Z)))?"
)
_SPOKEN_PASSWORD = re.compile(rf"(?:{_PASSWORD}|\bpwd?)(?:{_CHANGED} |{_LINK}|(?P<to> to )){_VALUE}", re.I)
_ASSIGNED_PASSWORD = re.compile(rf"(?:{_PASSWORD}|_pass|_pwd?|\bpwd?){_ASSIGNMENT}{_VALUE}", re.I)
_NAMED_KEY = re.compile(
    rf"(?:{_PASSWORD}|{_KEY}|bearer|[_ ]key|[?&]sig)(?:{_ASSIGNMENT}|{_LINK}|{_CHANGED} |\** +\| +| to | ){_VALUE}",
    re.I,
)
_PHRASE = re.compile(
    r"(?:pass ?phrase|password|(?:seed|recovery) phrase)"
    rf"(?:{_LINK}|{_ASSIGNMENT})(?P<secret>[^\W_]+(?: [^\W_]+){{1,30}})(?!\S*\w)",
    re.I,
)
_ELEMENT = re.compile(rf"(?:{_PASSWORD}|{_KEY})>\s{{0,40}}(?P<secret>[^<\s][^<\n]{{0,500}})(?=\s{{0,40}}</)", re.I)
_USER_AND_PASSWORD = re.compile(
    rf"(?:{LOGINS})(?: (?:for|of|on|to|at)(?: \S{{1,60}}){{1,5}}?)?(?: is| are|:|:\*\*) \S{{1,60}} / {_VALUE}", re.I
)
_NAME_AND_SEQUEL = re.compile(
    rf"(?P<name>{ALL_NAMES})(?:(?!{ALL_NAMES}).){{0,100}}(?:(?!{ALL_NAMES})\S){{0,100}}", re.I | re.S
)
_NAMED_AFTERWARDS = re.compile(
    r"(?<!\S)(?P<secret>\S{4,100}) (?:is|was) (?:my|our|the)(?: \w{1,30}){0,3}? "
    r"(?:pass(?:word|phrase|code)|(?P<pin>pin)|(?P<key>api key|token))(?= for | on | to | now|[^\w -]|\Z)",
    re.I,
)
_CARD = re.compile(r"(?<![\w.-])(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|3[47]\d\d|6011)(?:[ -]?\d){11,12}(?![\w-])")
_CARD_STARTS = "4|51|52|53|54|55|22|23|24|25|26|27|34|37|6011"

# One of these follows "the password is" when the sentence is about a password and does not give it.
_DESCRIPTION = re.compile(
    r"""a|an|the|in|on|at|to|not|no|too|my|our|your|kept|sent|set|reset|wrong|right|empty|blank|
    weak|strong|long|short|same|different|correct|incorrect|valid|invalid|optional|never|always|only|also|still|now|
    be|being|just|fine|ok|null|none|true|false|str|string|bytes|hidden|shown|written|read|visible|under|with|and|or|
    that|this|it|what|there|here|somewhere|inside|for|from|login|work|field|page|form|
    is|are|of|but|so|if|as|by|we|you|i|mandatory|necessary|unknown|secure|insecure|sensitive|case-\w+|
    one|some|very|good|bad|new|old|plain|text|gone|lost|part|about|simple|easy|hard|\w+(?:less|able|ible)|
    falsch|abgelaufen|nicht|sicher|leer|incorrecta|segura|muy|trop|dans|expiré""",
    re.X | re.I,
)
_INFLECTED = re.compile(r"[a-z]+(?:ed|ing|ly)[?!:]?")
_REFERENCE = re.compile(r"[$<{%*]|\[secret\]|~?/|\w+://|(?:os|self|process|env|config|settings)\.|[\w.]+[(\[]")


# Past this, a list of every start could take more memory than the text itself many times over.
_LONGEST_INDEXED = 200_000
_LONGEST_NAME = 20
_TAG = re.compile(r"<[ \t]*(?P<closing>/[ \t]*)?private(?:\s+[\w-]+=[^<>]{0,200})?\s*>", re.I)
_SENTENCE_ENDS = ".!?。！？\n"


@dataclass(frozen=True)
class _Rule:
    """A pattern for one form of secret."""

    pattern: re.Pattern[str]
    starts: str
    """Every match begins with one of these, in lower case, between bars. A leading # stands for any character."""
    hide: Callable[[re.Match[str]], str | None]
    """It returns what takes the match's place, or None if the value is no secret."""
    begins_earlier: bool = False
    """A match only holds one of the starts, so it has to be searched for."""

    def apply(self, text: str, places: list[int] | None = None) -> str:
        """Hides each match. `places` lists everywhere that a match may begin, if that is known."""
        parts, copied, position = [], 0, 0
        places = None if self.begins_earlier else places
        while match := self.pattern.search(text, position) if places is None else self._match(text, position, places):
            if (hidden := self.hide(match)) is None:
                # It may be the word that announces one, as "key" in "secret key: ...".
                position = max(match.start() + 1, match.start("secret") - 1)
            else:
                parts += [text[copied : match.start()], hidden]
                copied = position = match.end()
                while match := _announced_by(match):
                    parts.append(_hide(match)[copied - match.start() :])
                    copied = position = match.end()
        return "".join([*parts, text[copied:]]) if parts else text

    def _match(self, text: str, position: int, places: list[int]) -> re.Match[str] | None:
        for index in range(bisect_left(places, position), len(places)):
            if match := self.pattern.match(text, places[index]):
                return match
        return None


def redact(text: str) -> str:
    """Returns the text without secrets and private parts. A second call changes nothing."""
    return _until_settled(_apply_where_found, text)


def redact_by_search(text: str) -> str:
    """Returns the same as `redact` without its index, so that the index can be checked."""
    return _until_settled(_apply_everywhere, text)


def _until_settled(apply: Callable[[str], str], text: str) -> str:
    while (redacted := apply(without_private(text, REDACTED))) != text:
        text = redacted
    return text


def _apply_where_found(text: str) -> str:
    """Tries the patterns only where one of their starts stands, which is many times faster than searching."""
    if len(text) > _LONGEST_INDEXED:
        return _apply_everywhere(text)
    pending = _places(text, 0)
    while pending:
        number = min(pending)
        if (redacted := _RULES[number].apply(text, sorted(pending.pop(number)))) != text:
            text, pending = redacted, _places(redacted, number + 1)
    return text


def _apply_everywhere(text: str) -> str:
    for rule in _RULES:
        text = rule.apply(text)
    return text


def _places(text: str, first_rule: int) -> dict[int, list[int]]:
    """Maps the number of each rule, from `first_rule` on, to the places where one of its starts stands."""
    if not text.isascii():
        # Patterns that ignore case take these for i and s. Lone surrogates cannot be searched. The length must stay.
        text = text.replace("İ", "i").replace("ı", "i").replace("ſ", "s").encode(errors="replace").decode()
    places: dict[int, list[int]] = {}
    for found, place, _ in _FINDER.find_matches_as_indexes(text.lower(), overlapping=True):
        number, before, _start = _STARTS[found]
        if number >= first_rule:
            places.setdefault(number, []).append(place - before)
    return places


def _announced_by(hidden: re.Match[str]) -> re.Match[str] | None:
    """Matches a second secret whose name was hidden as the first one's value, as in "password: token: ..."."""
    if "secret" in hidden.re.groupindex:
        for place in range(max(hidden.start("secret"), hidden.end() - _LONGEST_NAME), hidden.end()):
            for rule in _BY_NAME:
                match = rule.pattern.match(hidden.string, place)
                if match and match.start("secret") >= hidden.end() and rule.hide(match):
                    return None if _crosses_another(match, hidden.end()) else match
    return None


def _crosses_another(match: re.Match[str], start: int) -> bool:
    """Tells whether the value starts another rule's match, as "PIN:" or the first digits of a card do."""
    others = (rule.pattern.match(match.string, place) for place in range(start, match.end()) for rule in _EXACT)
    return any(other and other.end() != match.end() for other in others)


def _hide_if(is_secret: Callable[[str], bool]) -> Callable[[re.Match[str]], str | None]:
    return lambda match: _hide(match) if is_secret(_value(match)) else None


def _value(match: re.Match[str]) -> str:
    return match["secret"].rstrip(".,;)").strip("\"'`")


def _hide(match: re.Match[str]) -> str:
    start = match.start("secret") - match.start() + match["secret"].startswith(('"', "'", "`"))
    return match[0][:start] + REDACTED + match[0][start + len(_value(match)) :]


def _hide_spoken(match: re.Match[str]) -> str | None:
    if match["to"] and not passwords.follows_a_change(match.string, match.start()):
        return None
    return _hide(match) if _is_no_description(_value(match)) else None


def _hide_phrase(match: re.Match[str]) -> str | None:
    """Hides a passphrase of any words, or a password of several words of which a sentence would need none."""
    first, *rest = match["secret"].split()
    are_plain = len(rest) >= 2 and all(map(_is_no_description, rest))
    if match[0].lower().startswith("password"):
        is_secret = are_plain and _is_no_description(first)
    else:
        is_secret = _is_no_description(first) or (are_plain and len(rest) >= 3)
    return _hide(match) if is_secret else None


def _hide_in_sequel(match: re.Match[str]) -> str:
    parts, copied = [], match.start()
    for start, end in passwords.passwords_after(match, match.end()):
        parts += [match.string[copied:start], REDACTED]
        copied = end
    return "".join([*parts, match.string[copied : match.end()]])


def _hide_named_afterwards(match: re.Match[str]) -> str:
    value = _value(match)
    if match["key"]:
        is_secret = len(value) >= 16 and _looks_random(value)
    else:
        is_secret = value.isdigit() if match["pin"] else passwords.looks_like_a_password(value)
    return _hide(match) if is_secret else match[0]


def _is_no_description(value: str) -> bool:
    return _may_be_password(value) and not _INFLECTED.fullmatch(value)


def _may_be_password(value: str) -> bool:
    if _REFERENCE.match(value):
        # "$DB_PASSWORD" names a secret; "$ummer99!" is one.
        return value[0] in "$%*" and _looks_random(value) and not re.fullmatch(r"\$\{?[A-Z0-9_]+\}?", value)
    return len(value) >= 3 and not _DESCRIPTION.fullmatch(value.rstrip("?!:"))


def _looks_random(value: str) -> bool:
    if len(value) < 8 or not value.isascii() or (value[0] not in "$%*" and _REFERENCE.match(value)):
        return False
    mixed_case = len(re.findall(r"[a-z][A-Z]", value)) * 5 >= len(value)
    return mixed_case or bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_BY_NAME = (
    _Rule(_SPOKEN_PASSWORD, f"{_PASSWORD_STARTS}|pw", _hide_spoken),
    _Rule(_ASSIGNED_PASSWORD, f"{_PASSWORD_STARTS}|_pass|_pw|pw", _hide_if(_may_be_password)),
    _Rule(_NAMED_KEY, f"{_PASSWORD_STARTS}|{_KEY_STARTS}|bearer|_key| key|?sig|&sig", _hide_if(_looks_random)),
)
_EXACT = (
    _Rule(_PRIVATE_KEY, "-----begin ", lambda _: REDACTED),
    _Rule(_VENDOR_TOKEN, _VENDOR_STARTS, lambda _: REDACTED),
    *(_Rule(re.compile(pattern, re.I), starts, _hide) for starts, pattern in _BY_POSITION.items()),
    _Rule(_ELEMENT, f"{_PASSWORD_STARTS}|{_KEY_STARTS}", _hide_if(_may_be_password)),
    _Rule(_USER_AND_PASSWORD, LOGINS, _hide_if(_may_be_password)),
    _Rule(_PHRASE, "pass|seed phrase|recovery phrase", _hide_phrase),
    *_BY_NAME,
    _Rule(_CARD, _CARD_STARTS, lambda match: REDACTED if _passes_luhn(match[0]) else match[0]),
)
_RULES = (
    *_EXACT,
    _Rule(_NAME_AND_SEQUEL, ALL_NAMES.replace("парол", "пар"), _hide_in_sequel),
    _Rule(_NAMED_AFTERWARDS, " pass| pin| api key| token", _hide_named_afterwards, begins_earlier=True),
)
_STARTS = [
    (number, start.count("#"), start.lstrip("#"))
    for number, rule in enumerate(_RULES)
    for start in rule.starts.split("|")
]
_FINDER = AhoCorasick([start for _, _, start in _STARTS], implementation=Implementation.DFA)


def safe_line(text: str) -> str:
    """Returns outside text as it may be stored: clean, on one line and without secrets."""
    return redact(one_line(clean(text)))


def has_private(text: str) -> bool:
    return any(_spans(text))


def without_private(text: str, mark: str) -> str:
    """Removes the private parts. Whole sentences go without a trace, and a part of one leaves the mark."""
    parts, copied = [], 0
    for start, end in _spans(text):
        before, after = text[copied:start], text[end : end + 20].lstrip(" \t")
        opens_a_sentence = before.rstrip(" \t")[-1:] in _SENTENCE_ENDS
        ends_a_sentence = not after or after[0] == "\n" or after[0].isupper()
        parts += [before, "" if opens_a_sentence and ends_a_sentence else mark]
        copied = end
    return "".join([*parts, text[copied:]]).strip() if parts else text


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields the private parts. Tags nest, and where one of a pair is missing, the part reaches the text's end."""
    tags = list(_TAG.finditer(text))
    if len(tags) == 1 and _is_code(tags[0]):
        return
    depth = start = 0
    for tag in tags:
        if not tag["closing"]:
            start = start if depth else tag.start()
            depth += 1
        elif not (depth := max(0, depth - 1)):
            yield start, tag.end()
            start = tag.end()
    if depth:
        yield start, len(text)


def _is_code(tag: re.Match[str]) -> bool:
    """Tells whether the tag stands in backticks, where it is only talked about."""
    return tag.string.endswith("`", 0, tag.start()) and tag.string.startswith("`", tag.end())
