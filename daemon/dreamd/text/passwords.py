"""Finds a password by its looks in the words that follow its name, in any language in which requests are understood."""

import re
from collections.abc import Iterator

_OTHER_NAMES = (
    "passwort|kennwort|mot de passe|contraseña|senha|palavra-passe|wachtwoord|lösenord|passord|adgangskode|kodeord|"
    "salasana|hasło|hasła|heslo|парол|şifre|parola|kata sandi|mật khẩu|كلمة المرور|كلمة مرور|كلمة السر|كلمة سر|पासवर्ड|"
    "密码|密碼|口令|パスワード|暗証番号|비밀번호|패스워드|รหัสผ่าน"
)
NAMES = f"password|passwd|passphrase|passcode|{_OTHER_NAMES}"
# These name a user and a password together.
LOGINS = "credentials|creds|login|log in|sign in|zugangsdaten|identifiants|credenciales"
# In Spanish this is also any other kind of key.
ALL_NAMES = f"{NAMES}|{LOGINS}|clave"
FILLERS = r"(?: +(?:now|still|actually|just|simply|literally|currently|jetzt|nun|ahora|maintenant|теперь))*"

_WORD = re.compile(r"[!#-&(-;=?-_a-{}~\u00c0-\u024f\u0400-\u04ff]{6,}")
_MARKUP = r"""[\s*_`"'«„“]*"""
_IS = r"is|ist|lautet|es|est|é|è|är|er|on|to|je|это|adalah|là|هي"
_PHRASE = r"(?: +[^\s.?!]+(?:\.\w+)*)"
# English makes nouns of "password" and the next word, as in "the password ticket is 48213957".
_ENGLISH_LINK = re.compile(
    rf"s?{_MARKUP}(?:(?:for|of|on|to|at|in|that|I|we|you|here|\(){_PHRASE}{{0,6}}? *)?"
    rf"(?:\b(?:is|was|are|will be|should be)\b{FILLERS}:?|[:|>–—→]| -|\n){_MARKUP}(?:```\w*\s+)?",
    re.I,
)
_OTHER_LINK = re.compile(rf"\S*{_PHRASE}{{0,6}}?(?: (?:{_IS}) ?{FILLERS}| ?[:：–—-]|[是为為は는은]|คือ){_MARKUP}", re.I)
_USER = re.compile(r"[^\s/:,]+(?: ?[/:,|]| and| with) ?$")
_CHANGE = re.compile(r"\b(?:(?:re)?set(?:ting)?|chang|updat|rotat)\w*(?: \S+){0,6} $", re.I)
_TECHNICAL = re.compile(
    r"""(?:argon2|pbkdf2|sha-?\d|md5|aes|rsa|[bs]crypt|base\d\d|utf-?\d|oauth|auth0|ed25519|x\.?509|[hr]s\d{3}|v?\d+\.\d).*
    |[~./$%{\[-].*|.*(?://|=|\[secret|\(\)).*|\w*\#\d+|(?-i:[A-Z]+)-\d+|\d+(?:-[\d:tz]+|-[a-z-]+|[a-z]{1,5})+
    |[\w./@+-]+\.(?:[a-z]{1,5}|\d+)(?::\d+)*|(?!(?-i:[A-Z][a-z]+)[(\[]\d)[\w.]+[(\[].*""",
    re.X | re.I,
)


def passwords_after(name: re.Match[str], end: int) -> Iterator[tuple[int, int]]:
    """Yields the spans of the words up to `end` that are the password. The match has a group called `name`."""
    text, start = name.string, name.end("name")
    for found in _WORD.finditer(text, start, end):
        word = _bare(found[0].lstrip("*_(:"))
        place = text.index(word, found.start())
        if looks_like_a_password(word) and (_is_unmistakable(word) or _is_announced(name, text[start:place], word)):
            yield place, place + len(word)


def _bare(word: str) -> str:
    """Leaves off the punctuation and emphasis that follow a word."""
    word = word.rstrip(".,;:").removesuffix("**")
    return word.removesuffix(")") if "(" not in word else word


def looks_like_a_password(word: str) -> bool:
    """Tells whether the word has a digit or a symbol inside it, and is no path, version, ticket or algorithm."""
    return 6 <= len(word) <= 100 and bool(re.search(r"\d|\w[!@#$%^&*]+\w", word)) and not _TECHNICAL.fullmatch(word)


def follows_a_change(text: str, place: int) -> bool:
    """Tells "set the password to" from "send the password to"."""
    before = text[max(0, place - 100) : place]
    return bool(_CHANGE.search(before[: before.rfind(" ") + 1]))


def _is_unmistakable(word: str) -> bool:
    return len(word) >= 8 and all(re.search(kind, word) for kind in (r"\d", r"[^\W\d_]", r"[!@#$%^&*]"))


def _is_announced(name: re.Match[str], between: str, word: str) -> bool:
    label = name["name"].lower()
    if label in LOGINS.split("|"):
        user = _USER.search(between)
        return bool(user and _ENGLISH_LINK.fullmatch(between[: user.start()]))
    if _ENGLISH_LINK.fullmatch(between):
        return True
    if label in _OTHER_NAMES.split("|"):
        # Several of these languages need no verb.
        has_both_cases = word != word.lower() and word != word.upper()
        return bool(_OTHER_LINK.fullmatch(between)) or (has_both_cases and not re.search(r"[.?!]\s|[。\n]", between))
    if between.rstrip(" \"'`").endswith(" to"):
        return follows_a_change(name.string, name.start()) or follows_a_change(between, len(between))
    # Italian and Danish have borrowed the English name.
    return bool(_OTHER_LINK.fullmatch(between)) and not re.search(r"(?:\bon|\bis|[:–—-])\W*$", between)
