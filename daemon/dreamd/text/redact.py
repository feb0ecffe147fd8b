"""Secrets are replaced before a message is stored, embedded or shown."""

import re
from collections.abc import Callable

from dreamd.text.clean import clean, one_line

REDACTED = "[secret]"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]{0,60}-----|\Z)", re.S
)
_VENDOR_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}
      | (?:[sr]k_(?:live|test)|whsec)_\w{10,}
      | (?:gh[pousr]|github_pat|hf|npm|gsk|dop_v1|shpat|lin_api|sbp|ntn)_(?=\w{0,200}[0-9A-Z])\w{20,}
      | (?:glpat|pypi|xai|pplx|tskey|GOCSPX)-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}
      | (?:xox[abeprs]|xapp)-[\w-]{10,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | AIza[\w-]{30,}
      | (?:ya29|hvs)\.[\w-]{20,}
      | SG\.[\w-]{16,}\.[\w-]{16,}
      | AGE-SECRET-KEY-\w{20,}
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
      | \d{8,10}:AA[\w-]{30,}
    )""",
    re.X | re.A,
)

_VALUE = r"""(?P<secret>"[^"\n]{1,500}"|'[^'\n]{1,500}'|`[^`\n]{1,500}`|[^\s"'`。，]{1,5000})"""
_PASSWORD = r"pass(?:word|wd|phrase|code|wort)|contraseña|mot de passe|senha|пароль|密码|パスワード"
_KEY = r"secret|token|credentials?|(?:api|access|secret|private|licen[cs]e|signing|encryption|account)[ _-]?key"

# Here the place alone makes a value secret.
_BY_POSITION = [
    re.compile(pattern, re.I)
    for pattern in (
        r"://[^\s:/@]{0,200}:(?P<secret>(?!\d+/)[^\s]{1,500})(?=@[\w\[])",
        r"\bauthorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:basic|bearer|token) (?P<secret>[\w.~+/=-]{6,})",
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)",
        r"\bcurl\b[^\n]{0,300}? (?:-u|--user) ?[\"']?[^\s:]{1,100}:(?P<secret>[^\s\"']+)",
        r"\b(?:mysql\w{0,5}\b[^\n]{0,200}? (?-i:-p)|sshpass -p ?)" + _VALUE,
        r"\bpin(?: code| number)?(?: (?:for|of|on|to)(?: \S{1,30}){1,4}?)?(?: is |: ?| ?= ?)(?P<secret>\d{4,8})\b",
    )
]
_LINK = r"(?:(?: (?:for|of|on|to|at|in)(?: \S{1,60}){1,5}?)?(?:'s| is| was| ist| es| est|:)(?: now| still)?:? )"
_CHANGED = r"(?: is| was| has been)?(?: now)?(?: changed| set| reset)? to "
_ASSIGNMENT = r"[\"']?[ \t]{0,9}(?:=>|:=|[:=：是为は])[ \t]{0,9}"
_SPOKEN_PASSWORD = re.compile(rf"(?:{_PASSWORD}|\bpwd?)(?:{_CHANGED}|{_LINK}){_VALUE}", re.I)
_ASSIGNED_PASSWORD = re.compile(rf"(?:{_PASSWORD}|_pass|_pwd?|\bpw){_ASSIGNMENT}{_VALUE}", re.I)
_NAMED_KEY = re.compile(rf"(?:{_PASSWORD}|{_KEY}|bearer|[_ ]key|[?&]sig)(?:{_ASSIGNMENT}|{_LINK}| ){_VALUE}", re.I)
_CARD = re.compile(r"(?<![\w.-])(?:4\d{3}|5[1-5]\d\d|3[47]\d\d|6011)(?:[ -]?\d){11,12}(?![\w-])")

# What follows "the password is" when the sentence is about a password and does not give it.
_DESCRIPTION = re.compile(
    r"""a|an|the|in|on|at|to|not|no|too|my|our|your|kept|sent|set|reset|wrong|right|empty|blank|
    weak|strong|long|short|same|different|correct|incorrect|valid|invalid|optional|never|always|only|also|still|now|
    be|being|just|fine|ok|null|none|true|false|str|string|bytes|hidden|shown|written|read|visible|under|with|and|or|
    that|this|it|what|there|here|somewhere|inside|for|from|login|work|field|page|form""",
    re.X | re.I,
)
_INFLECTED = re.compile(r"[a-z]+(?:ed|ing|ly)[?!:]?")
_REFERENCE = re.compile(r"[$<{%*]|\[secret\]|~?/|\w+://|(?:os|self|process|env|config|settings)\.|[\w.]+[(\[]")


def redact(text: str) -> str:
    text = _VENDOR_TOKEN.sub(REDACTED, _PRIVATE_KEY.sub(REDACTED, text))
    for pattern in _BY_POSITION:
        text = pattern.sub(_hide, text)
    text = _hide_where(
        _SPOKEN_PASSWORD, lambda value: _may_be_password(value) and not _INFLECTED.fullmatch(value), text
    )
    text = _hide_where(_ASSIGNED_PASSWORD, _may_be_password, text)
    text = _hide_where(_NAMED_KEY, _looks_random, text)
    return _CARD.sub(lambda match: REDACTED if _passes_luhn(match[0]) else match[0], text)


def _hide_where(pattern: re.Pattern[str], is_secret: Callable[[str], bool], text: str) -> str:
    """A value that is no secret may be the word that announces one, as "key" in "secret key: ..."."""
    parts, copied, position = [], 0, 0
    while match := pattern.search(text, position):
        if is_secret(_value(match)):
            parts += [text[copied : match.start()], _hide(match)]
            copied = position = match.end()
        else:
            position = max(match.start() + 1, match.start("secret") - 1)
    return "".join([*parts, text[copied:]])


def _value(match: re.Match[str]) -> str:
    return match["secret"].rstrip(".,;)").strip("\"'`")


def _hide(match: re.Match[str]) -> str:
    start = match.start("secret") - match.start() + match["secret"].startswith(('"', "'", "`"))
    return match[0][:start] + REDACTED + match[0][start + len(_value(match)) :]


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


def safe_line(text: str) -> str:
    """Text from outside as it may be stored: clean, on one line and without secrets."""
    return redact(one_line(clean(text)))
